import { callsIn, type Turn } from "@fabro/models/client";
import { keepHeadAndTail } from "@fabro/protocol";
import * as z from "zod";
import type { AgentQuestion, AskUser, Caller } from "../session.ts";
import { defineTool, type Tool } from "./tool.ts";

export const ASK_USER = "ask_user";
/** How the tool's result starts if it holds an answer. */
export const ANSWERED = "The operator answered";

export interface GivenAnswer {
  callId: string;
  /** The call's result. */
  output: string;
  /** The result with its question, for where the call is not at hand. */
  text: string;
}

/** Has the call's id, so that the same answer to a repeated question is not taken for the earlier one. */
export function withQuestion(callId: string, args: unknown, output: string): string {
  return `You asked ${keepHeadAndTail(JSON.stringify(args), 2000)} in call ${callId}. ${output}`;
}

export function answersIn(turns: readonly Turn[]): GivenAnswer[] {
  return turns.flatMap((turn) => {
    if (turn.role !== "assistant") return [];
    return callsIn(turn.parts).flatMap(({ id, name, arguments: args }) => {
      const { output = "" } = turn.results.get(id) ?? {};
      if (name !== ASK_USER || !output.startsWith(ANSWERED)) return [];
      return { callId: id, output, text: withQuestion(id, args, output) };
    });
  });
}

const Question = z.string().trim().min(1).max(8192);
const MAX_OPTIONS = 12;

/** The shape that Claude Code and Codex share. */
const Native = z.object({
  questions: z.array(
    z.object({
      question: Question,
      options: z
        .array(z.object({ label: z.string(), description: z.string().optional() }))
        .max(MAX_OPTIONS)
        .nullish(),
      multiSelect: z.boolean().optional(),
    }),
  ),
});

/** The questions in the arguments of an external agent's call. Empty if they are malformed. */
export function nativeQuestionsIn(args: unknown): AgentQuestion[] {
  const { questions = [] } = Native.safeParse(args).data ?? {};
  return questions.map(({ question, options, multiSelect }) => ({
    question,
    options: options ?? [],
    allowsSeveral: multiSelect,
  }));
}

export const ASK_USER_DESCRIPTION =
  "Ask the operator one question, and wait for the answer. They may be away, so ask only for a decision that is theirs to make and that the task and the code do not settle. They can always answer in their own words. Never ask for credentials.";

export const AskUserArguments = z.object({
  question: Question.describe("With the facts needed to decide, since they may not have followed your work."),
  options: z
    .array(z.string().trim().min(1).max(200))
    .max(MAX_OPTIONS)
    .optional()
    .describe("Short choices, with the one that you recommend first."),
});

export function askUserTool(askUser: AskUser, session: Caller): Tool {
  return defineTool({
    name: ASK_USER,
    description: ASK_USER_DESCRIPTION,
    parameters: AskUserArguments,
    effect: "agents",
    waitsForPerson: true,
    async run({ question, options = [] }, { callId = "", signal }) {
      const asked = { question, options: options.map((label) => ({ label })) };
      return { output: (await askUser(session, callId, [asked], signal)).output };
    },
  });
}

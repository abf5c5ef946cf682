// The schemas that the table of routes refers to by name.
import * as z from "zod";
import { Count } from "../events/values.ts";
import { ForkResult, TimelineEntry } from "./messages.ts";
import { ListQuery, PageQuery } from "./queries.ts";

export * from "../events/ask-sessions.ts";
export * from "../events/event-unions.ts";
export * from "./landing.ts";
export * from "./messages.ts";
export * from "./projects.ts";
export * from "./queries.ts";
export * from "./reports.ts";
export * from "./steps.ts";

export const RunListQuery = PageQuery.extend(ListQuery.shape);
export const OpenApiDocument = z.looseObject({ openapi: z.string() });
export const RewindResult = ForkResult.extend({ archived: z.boolean(), archive_error: z.string().optional() });
export const Timeline = z.array(TimelineEntry);
export const Artifact = z.object({ path: z.string(), bytes: Count });

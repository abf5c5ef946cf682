export interface Check {
  name: string;
  status: "pass" | "warning" | "error";
  summary: string;
  remediation?: string;
}

const MARKS = { pass: "✓", warning: "!", error: "✗" };

export function reportOf(title: string, section: string, checks: readonly Check[]): object {
  return { title, sections: [{ title: section, checks: checks.map((check) => ({ ...check, details: [] })) }] };
}

export function describeChecks(checks: readonly Check[]): string {
  return checks
    .map(
      ({ name, status, summary, remediation }) =>
        `${MARKS[status]} ${name}: ${summary}${remediation ? `\n  ${remediation}` : ""}`,
    )
    .join("\n");
}

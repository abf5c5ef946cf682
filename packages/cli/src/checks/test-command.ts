import { existsSync, readdirSync, readFileSync } from "node:fs";

interface Toolchain {
  command: string;
  /** Ignored directories that the tests need, besides the default ones. */
  copy?: string[];
}

const has = (file: string, pattern = /^/): boolean => existsSync(file) && pattern.test(readFileSync(file, "utf8"));

/** From the files in the current directory. */
export function findTestCommand(): Toolchain | undefined {
  if (has("package.json", /"test"\s*:\s*"(?!echo \\"Error: no test)/)) {
    const lockfiles = {
      "pnpm-lock.yaml": "pnpm test",
      "yarn.lock": "yarn test",
      "bun.lock": "bun run test",
      "bun.lockb": "bun run test",
    };
    return { command: Object.entries(lockfiles).find(([file]) => existsSync(file))?.[1] ?? "npm test" };
  }
  if (has("Cargo.toml")) return { command: "cargo test" };
  if (has("go.mod")) return { command: "go test ./..." };
  if (has("Makefile", /^test\s*:/m)) return { command: "make test" };
  if (has("poetry.lock")) return { command: "poetry run pytest" };
  if (has("uv.lock")) return { command: "uv run pytest" };
  if (["pyproject.toml", "pytest.ini", "setup.py", "tox.ini"].some(existsSync)) {
    return existsSync(".venv") ? { command: ".venv/bin/python -m pytest" } : { command: "python3 -m pytest" };
  }
  if (has("pom.xml")) return { command: existsSync("mvnw") ? "./mvnw test" : "mvn test" };
  if (existsSync("gradlew")) return { command: "./gradlew test" };
  if (has("build.gradle") || has("build.gradle.kts")) return { command: "gradle test" };
  if (has("deno.json") || has("deno.jsonc")) return { command: "deno test" };
  if (has("Package.swift")) return { command: "swift test" };
  if (readdirSync(".").some((name) => /\.(?:slnx?|[cf]sproj)$/.test(name))) return { command: "dotnet test" };
  if (has("composer.json"))
    return { command: has("composer.json", /"test"\s*:/) ? "composer test" : "vendor/bin/phpunit", copy: ["vendor"] };
  if (has("mix.exs")) return { command: "mix test", copy: ["deps"] };
  return has("Gemfile") ? { command: existsSync("spec") ? "bundle exec rspec" : "bundle exec rake test" } : undefined;
}

import assert from "node:assert/strict";
import { test } from "node:test";
import { printsSecretFile } from "./secret-files.ts";

test("a command that shows a secret file is told from one that only names it", () => {
  const showing = [
    "cat .env",
    "ls; head -n 3 'app/.env.local'",
    "cat .env*",
    "cat .envprod",
    "grep KEY prod.env | sort",
    "sed -n 1,5p .envrc",
    'echo "$PWD" && /bin/cat < .env',
    `/bin/bash -lc "cat '.env'"`,
  ];
  const naming = [
    "cat .env.example",
    "cat .env.example > .env",
    "cp .env.sample .env",
    "source .env && npm test",
    "export $(cat .env | xargs)",
    "node --env-file .env app.js | head",
    "grep -rn process.env src",
    "grep -rn -A 3 -e import.meta.env src",
    "grep .env .gitignore",
    "sed -i s/a/b/ .env",
    "cat src/env.ts",
  ];
  assert.deepEqual([...showing, ...naming].filter(printsSecretFile), showing);
});

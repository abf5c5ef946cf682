import assert from "node:assert/strict";
import { test } from "node:test";
import { secretsInEnvFile } from "./credentials.ts";
import { credentialNames, Redactor } from "./environment.ts";

test("credentials are known by the names that people give them, and by a few formats", () => {
  const credentials = `GH_TOKEN db_password AWS_SECRET_ACCESS_KEY PGPASSWORD MYSQL_PWD SECRET_KEY_BASE STRIPE_KEY GITHUB_PAT
    AWS_BEARER_TOKEN_BEDROCK SMTP_PASS NPM_AUTH npm_config__authToken clientSecret API_KEY_PROD SSH_PASSPHRASE TF_TOKEN_app_io`;
  const others = `PATH PWD OLDPWD TOKENIZERS_PARALLELISM MAX_TOKENS SSH_AUTH_SOCK AWS_ACCESS_KEY_ID GIT_CONFIG_KEY_0 KEYBOARD
    DB_PASSWORD_FILE TOKEN_URL CACHE_KEY NEXT_PUBLIC_MAPS_KEY STRIPE_PUBLISHABLE_KEY GIT_ASKPASS DATABASE_URL XAUTHORITY
    VITE_TOKEN_STORAGE_KEY SECRET_MANAGER_REGION JWT_TOKEN_ISSUER`;
  const env = Object.fromEntries(`${credentials} ${others}`.split(/\s+/).map((name) => [name, "some-value"]));
  assert.deepEqual(credentialNames(env), credentials.split(/\s+/).sort());
  const byValue = { GH: `ghp_${"a1".repeat(18)}`, GOOGLE_APPLICATION_CREDENTIALS: "/etc/key.json", USE_AUTH: "true" };
  assert.deepEqual(credentialNames(byValue), ["GH"]);
});

test("a password inside a URL or a connection string is masked, also decoded", () => {
  const env = {
    DATABASE_URL: "postgres://app:p%40ss-w0rd@db/app",
    ADO: "Server=db;Password=Tr0ub4dor&3;",
    DEV: "mysql://root:root@db",
  };
  assert.equal(
    new Redactor(env).text(`${Object.values(env).join(" ")} p@ss-w0rd root`),
    "postgres://app:REDACTED_DATABASE_URL@db/app Server=db;Password=REDACTED_ADO; mysql://root:REDACTED_DEV@db REDACTED_DATABASE_URL_2 root",
  );
});

test("an ordinary value is masked only beside its name, wherever a stream cuts it, and masking twice does no more", () => {
  const redactor = new Redactor({ POSTGRES_PASSWORD: "postgres" });
  const text = 'import postgres from "postgres"; POSTGRES_PASSWORD=postgres {"POSTGRES_PASSWORD": "postgres"}';
  const masked = text.replace(/(?<==|: ")postgres/g, "REDACTED_POSTGRES_PASSWORD");
  assert.equal(redactor.text(redactor.text(text)), masked);
  for (let cut = 0; cut <= text.length; cut++) {
    const stream = redactor.stream();
    assert.equal(stream.push(text.slice(0, cut)) + stream.push(text.slice(cut)) + stream.flush(), masked);
  }
});

test("a .env file gives its secrets however it is quoted, commented or saved", () => {
  const [one, two] = ["MIIEvQIBADANBgkqhkiG9w0BAQEFAASC", "BKcwggSjAgEAAoIBAQC7VJTUt9Us8cKj"];
  const lines = [
    "\uFEFFA_KEY=first-secret # a comment",
    "export B_TOKEN = 'second secret#1'",
    '# OLD_SECRET="third-secret"',
    `PRIVATE_KEY="-----BEGIN KEY-----\r\n${one}\\n${two}\r\n-----END KEY-----"`,
    "//registry.example.invalid/:_authToken=fourth-secret",
    "PORT=3000",
    "C_KEY=$A_KEY",
    "E_PASSWORD='$Tr0ng-one'",
    "D_KEY=",
  ];
  assert.deepEqual(
    secretsInEnvFile(lines.join("\r\n")).flatMap(({ name, value }) => (name.endsWith("_ENCODED") ? [] : value)),
    ["first-secret", "second secret#1", "third-secret", one, two, "fourth-secret", "$Tr0ng-one"],
  );
});

test("a secret is redacted wherever a stream cuts it, and a look-alike is not", () => {
  const text = "a sk-sk-12345678 b sk-1234 9f8e7d6c5b4a39281706";
  for (let cut = 0; cut <= text.length; cut++) {
    const stream = new Redactor({ X_API_KEY: "sk-12345678" }).stream();
    const shown = stream.push(text.slice(0, cut)) + stream.push(text.slice(cut)) + stream.flush();
    assert.equal(shown, "a sk-REDACTED_X_API_KEY b sk-1234 9f8e7d6c5b4a39281706");
  }
});

test("with leeway, an innocent ending shows at once, and no more than the leeway of a secret ever does", () => {
  const redactor = new Redactor({ X_API_KEY: "sk-12345678" });
  assert.equal(redactor.stream(4).push("the tests"), "the tests");
  const stream = redactor.stream(4);
  assert.equal(
    [..."asks sk-12345678 sk-12x"].map(stream.push).join("") + stream.flush(),
    "asks sk-1REDACTED_X_API_KEY sk-12x",
  );
});

const RANDOM = "Zq81xLm0Pw7RtY2vBn5KsD9fHj3Ge6";

test("a long piece of a key is masked, and can be put back", () => {
  const env = { X_API_KEY: `sk-ant-api03-${RANDOM}`, MAIL_KEY: "SG.a9!Kd2#Lq7.Mz4$Np8%Rt1" };
  const redactor = new Redactor(env);
  const text = `sk-ant-api03-${RANDOM.slice(0, 14)}... ...${RANDOM.slice(-13)} ${RANDOM.slice(4, 24)} ${env.MAIL_KEY.slice(0, -2)}`;
  const masked = redactor.text(redactor.text(text));
  assert.equal(
    masked.replaceAll("REDACTED_PART_", ""),
    "sk-ant-api03-1_14_OF_X_API_KEY... ...18_30_OF_X_API_KEY 5_24_OF_X_API_KEY 1_23_OF_MAIL_KEY",
  );
  assert.equal(
    new Redactor(env).replaceMasks(masked, (_, value) => value),
    text,
  );
  assert.ok(redactor.guardedValues.some((value) => RANDOM.slice(0, -5).includes(value)));
});

test("what a key has in common with ordinary text is not masked", () => {
  const redactor = new Redactor({
    STRIPE_KEY: `sk_test_51Hx7Kq2Lm9Pz4Rt${RANDOM}${RANDOM}`,
    JWT_TOKEN: `eyJhbGciOiJIUzI1NiJ9.e30.${RANDOM}`,
    SECRET_KEY_BASE: "development_secret_9f8a7b6c",
    ENCRYPTION_KEY: "0123456789abcdef0123456789abcdef",
    PRIVATE_KEY: `0x${"0".repeat(39)}1`,
    DB_PASSWORD: "SuperSecretPassword123",
  });
  const text = `pk_test_51Hx7Kq2Lm9Pz4RtPub1 eyJhbGciOiJIUzI1NiJ9 development_mode 0123456789abcdef 0x${"0".repeat(40)} SuperSecretPassword ${RANDOM.slice(0, 8)}`;
  assert.equal(redactor.text(text), text);
  assert.ok(!redactor.guardedValues.some((value) => text.includes(value)));
});

test("a piece of a key is masked however small the chunks of its stream are", () => {
  const redactor = new Redactor({ X_API_KEY: `sk-ant-api03-${RANDOM}` });
  for (const leeway of [0, 4])
    for (const piece of [`sk-ant-api03-${RANDOM.slice(0, -3)}`, RANDOM.slice(3), RANDOM.slice(0, 25)])
      for (let size = 3; size < 40; size++) {
        const stream = redactor.stream(leeway);
        const chunks = `key: ${piece} and more`.match(new RegExp(`.{1,${size}}`, "g"));
        const shown = chunks.map(stream.push).join("") + stream.flush();
        assert.match(shown, /^key: .{0,17}REDACTED_PART_\d+_\d+_OF_X_API_KEY and more$/, `${leeway} ${size}`);
        assert.ok(!shown.includes(RANDOM.slice(8, 14)), shown);
      }
});

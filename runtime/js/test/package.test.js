// `npm pack` gives a package that works in another folder, as docs/javascript.md shows it.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { test } from "node:test";
import { fileURLToPath } from "node:url";

const here = (path) => fileURLToPath(new URL(`../${path}`, import.meta.url));

test("the packed package runs the first program of the docs, and its types check it", (t) => {
  const app = mkdtempSync(join(tmpdir(), "turnsight app "));
  t.after(() => rmSync(app, { recursive: true }));
  const run = (program, ...args) =>
    execFileSync(program, args, { cwd: app, encoding: "utf8", stdio: "pipe" });
  const install = (name) => run("npm", "install", "--ignore-scripts", "--prefer-offline", "--no-audit", name);
  writeFileSync(join(app, "package.json"), "{}");
  // `npm test` has just built it, and another build would disturb the tests that run beside this one.
  const [packed] = JSON.parse(run("npm", "pack", "--ignore-scripts", "--json", here("")));
  t.diagnostic(
    `it is ${(packed.size / 1e6).toFixed(1)} MB packed, and ${(packed.unpackedSize / 1e6).toFixed(1)} MB installed`,
  );
  install(`./${packed.filename}`);

  const [, program] = readFileSync(here("../../docs/javascript.md"), "utf8").match(/```js\n(.*?)```/s);
  writeFileSync(join(app, "app.mjs"), program);
  assert.throws(() => run(process.execPath, "app.mjs"), /install it with `npm install onnxruntime-node`/);
  install(here("node_modules/onnxruntime-node")); // a link, which saves unpacking 300 MB
  assert.match(run(process.execPath, "app.mjs"), /^forecast 0\.\d+ base rate 0\.\d+\nreading 0\.[5-9]\d*\n$/);
  assert.equal(run(process.execPath, "-p", 'typeof require("turnsight").load'), "function\n");

  const misuse = '// @ts-expect-error\nconversation.push({ kind: "user_turn", content: "" });\n';
  writeFileSync(join(app, "app.mts"), `${program}${misuse}import "turnsight/web";\n`);
  run(
    process.execPath,
    here("node_modules/typescript/bin/tsc"),
    "--strict",
    "--noEmit",
    "--module",
    "nodenext",
    "app.mts",
  );
});

test("the lock file names no registry", () => {
  assert.doesNotMatch(readFileSync(here("package-lock.json"), "utf8"), /"resolved"/);
});

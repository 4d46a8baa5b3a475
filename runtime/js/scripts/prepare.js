// Clears the last build, and copies the shipped bundles and the licence into the package.
import { cpSync, rmSync } from "node:fs";

const BUNDLES = ["turnsight-base", "turnsight-light"];
const here = (path) => new URL(`../${path}`, import.meta.url);

for (const folder of ["dist", "models"]) rmSync(here(folder), { recursive: true, force: true });
for (const name of BUNDLES)
  cpSync(here(`../../onnx_models/${name}`), here(`models/${name}`), { recursive: true });
cpSync(here("../../LICENSE"), here("LICENSE"));

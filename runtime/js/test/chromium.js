// Opens this package's files in headless Chromium: the one on PATH, or the one that CHROMIUM names.

import { existsSync } from "node:fs";
import { delimiter, join } from "node:path";

import { chromium } from "playwright-core";

import { serve } from "../example/server.js";

export async function openChromium() {
  const executablePath =
    process.env.CHROMIUM ??
    process.env.PATH.split(delimiter)
      .flatMap((folder) => [join(folder, "chromium"), join(folder, "chromium-browser")])
      .find(existsSync);
  if (!executablePath) throw new Error("put chromium on PATH, or its path in CHROMIUM");
  const browser = await chromium.launch({ executablePath, args: ["--disable-gpu", "--disable-quic"] });
  const { server, origin } = await serve();
  return {
    browser,
    origin,
    /** A page with the example's import map and without its script. */
    async emptyPage() {
      const page = await browser.newPage();
      await page.route("**/example/main.js", (route) =>
        route.fulfill({ contentType: "text/javascript", body: "" }),
      );
      await page.goto(`${origin}/example/`);
      await page.unrouteAll();
      return page;
    },
    async close() {
      await browser.close();
      server.close();
    },
  };
}

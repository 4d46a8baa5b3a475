// Serves this package's folder to this machine alone: `npm run example`, or `node example/server.js PORT`.

import { readFile } from "node:fs/promises";
import { createServer } from "node:http";
import { extname } from "node:path";
import { fileURLToPath } from "node:url";

const TYPES = {
  ".css": "text/css",
  ".html": "text/html; charset=utf-8",
  ".js": "text/javascript",
  ".mjs": "text/javascript",
  ".wasm": "application/wasm",
};

/** Starts the server, on a free port by default. */
export async function serve(port = 0) {
  const server = createServer(async (request, response) => {
    try {
      // Parsing the URL resolves every "..", so the path stays inside the folder.
      const path = new URL(request.url, "http://localhost").pathname.replace(/\/$/, "/index.html");
      const content = await readFile(new URL(`..${path}`, import.meta.url));
      response
        .writeHead(200, { "Content-Type": TYPES[extname(path)] ?? "application/octet-stream" })
        .end(content);
    } catch {
      response.writeHead(404).end();
    }
  });
  await new Promise((resolve) => server.listen(port, "127.0.0.1", resolve));
  return { server, origin: `http://127.0.0.1:${server.address().port}` };
}

if (process.argv[1] === fileURLToPath(import.meta.url)) {
  console.log(`Open ${(await serve(Number(process.argv[2] ?? 0))).origin}/example/`);
}

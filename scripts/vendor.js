// Copies the builds of the page's libraries into the package, so that installing it needs no Node.
// With --check it only compares them with those of the versions in package.json.

import { cpSync, readdirSync, readFileSync, rmSync } from "node:fs";
import { basename, join } from "node:path";

const VENDOR = "src/otel_tune/report/page/vendor";
const FILES = { uplot: ["LICENSE", "dist/uPlot.iife.min.js", "dist/uPlot.min.css"] };

const readJson = (path) => JSON.parse(readFileSync(path, "utf8"));

const copies = Object.entries(readJson("package.json").dependencies).flatMap(([name, version]) => {
  const installed = join("node_modules", name);
  if (readJson(join(installed, "package.json")).version !== version) {
    fail(`${installed} is not at ${version}. Run: npm ci`);
  }
  return FILES[name].map((file) => [join(installed, file), join(VENDOR, name, basename(file))]);
});

if (process.argv.includes("--check")) {
  const wanted = new Map(copies.map(([from, to]) => [to, readFileSync(from)]));
  const present = readdirSync(VENDOR).flatMap((name) =>
    readdirSync(join(VENDOR, name)).map((file) => join(VENDOR, name, file)),
  );
  const isRight = (path) => present.includes(path) && wanted.get(path)?.equals(readFileSync(path));
  const wrong = [...new Set([...present, ...wanted.keys()])].filter((path) => !isRight(path));
  if (wrong.length) fail(`Not as package.json declares: ${wrong.join(", ")}. Run: npm run vendor`);
} else {
  rmSync(VENDOR, { recursive: true, force: true });
  for (const [from, to] of copies) cpSync(from, to);
}

function fail(message) {
  console.error(message);
  process.exit(1);
}

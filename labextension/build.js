// Builds the extension into the folder that is named on the command line. `make labextension` runs it.
import { readFileSync, rmSync, writeFileSync } from "node:fs";
import { createRequire } from "node:module";
import { join, resolve } from "node:path";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";

/** JupyterLab and Notebook provide these. A second copy of any would not work with theirs. */
const SHARED = [
  "@codemirror/language",
  "@codemirror/state",
  "@codemirror/view",
  "@jupyterlab/codemirror",
  "@jupyterlab/notebook",
  "@lezer/common",
  "@lezer/highlight",
];
const BUNDLED = ["@codemirror/lang-yaml", "@lezer/lr", "@lezer/yaml"];

const here = fileURLToPath(new URL(".", import.meta.url));
const modules = join(here, "../.tools/labextension/node_modules");
const { rspack } = createRequire(`${modules}/`)("@rspack/core");
const { name, version, description, license } = JSON.parse(readFileSync(join(here, "package.json"), "utf8"));
const target = resolve(process.argv[2], "labextensions", name);

rmSync(target, { recursive: true, force: true });
const stats = await promisify(rspack)({
  mode: "production",
  context: here,
  entry: {},
  resolve: { modules: [modules], symlinks: false },
  module: { rules: [{ test: /\.css$/, type: "asset/source" }] },
  // Jupyter lets browsers cache these files for good, so their names must change with their contents.
  output: { path: join(target, "static"), chunkFilename: "extension.[contenthash:8].js", uniqueName: name },
  optimization: { splitChunks: false },
  plugins: [
    new rspack.container.ModuleFederationPluginV1({
      name,
      library: { type: "var", name: ["_JUPYTERLAB", name] },
      filename: "remoteEntry.[contenthash:8].js",
      exposes: { "./extension": "./src/index.js" },
      shared: Object.fromEntries(
        SHARED.map((each) => [each, { import: false, singleton: true, requiredVersion: false }]),
      ),
    }),
  ],
});
if (stats.hasErrors() || stats.hasWarnings()) throw new Error(stats.toString("errors-warnings"));

const entry = stats.toJson({ assets: true }).assets.find((asset) => asset.name.startsWith("remoteEntry"));
const jupyterlab = { _build: { load: `static/${entry.name}`, extension: "./extension" } };
const files = {
  "package.json": { name, version, description, license, jupyterlab },
  "install.json": { packageManager: "python", packageName: name },
};
for (const [file, data] of Object.entries(files))
  writeFileSync(join(target, file), `${JSON.stringify(data, null, 2)}\n`);
const licenses = BUNDLED.map((each) => `${each}\n\n${readFileSync(join(modules, each, "LICENSE"), "utf8")}`);
writeFileSync(join(target, "third-party-licenses.txt"), licenses.join("\n"));

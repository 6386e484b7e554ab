// anywidget imports one string from a Blob URL, where a relative import cannot resolve. ../resources.py builds that
// string from this file and the sources of a widget's modules.

/**
 * Creates a Blob URL for each module, points the imports at those URLs, and returns the entry's default export.
 * @param {{ specifier: string, source: string, imports: string[] }[]} modules In dependency order, entry last.
 * @returns {Promise<unknown>}
 */
export async function loadModules(modules) {
  /** @type {Map<string, string>} */
  const urls = new Map();
  let url = "";
  for (const { specifier, source, imports } of modules) {
    let linked = source;
    for (const imported of imports) linked = linked.replaceAll(`"${imported}"`, `"${urls.get(imported)}"`);
    // Stack traces and the debugger then show the file's name.
    linked += `\n//# sourceURL=tagma_nb/${specifier.slice("./".length)}`;
    url = URL.createObjectURL(new Blob([linked], { type: "text/javascript" }));
    urls.set(specifier, url);
  }
  try {
    return (await import(url)).default;
  } finally {
    for (const each of urls.values()) URL.revokeObjectURL(each);
  }
}

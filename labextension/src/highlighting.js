/** @import { Extension } from "@codemirror/state" */
/** @import { EditorView, ViewUpdate } from "@codemirror/view" */
import { yamlLanguage } from "@codemirror/lang-yaml";
import { indentUnit } from "@codemirror/language";
import { Compartment, EditorState, Prec } from "@codemirror/state";
import { Decoration, MatchDecorator, ViewPlugin } from "@codemirror/view";

/** As in notebook/extension.py, comments and blank lines may stand above the magic. */
const MAGIC = /^(?:[ \t]*(?:#.*)?\n)*%%tagma(?:\s|$)/;
/** `PLACEHOLDER` of spec/text.py. It matches an escape too, so that what is inside one is not marked. */
const PLACEHOLDER = /\{{4}\s*[\w.-]+[\w\s|]*\}\}|(\{\{\s*inputs\.[^\s|{}]+\s*(?:\|\s*[^\s{}]+\s*)?\}\})/g;

const placeholderMark = Decoration.mark({ class: "tg-placeholder" });
const placeholders = new MatchDecorator({
  regexp: PLACEHOLDER,
  decorate: (add, from, to, match) => match[1] && add(from, to, placeholderMark),
});

class PlaceholderMarks {
  /** @param {EditorView} view */
  constructor(view) {
    this.marks = placeholders.createDeco(view);
  }

  /** @param {ViewUpdate} update */
  update(update) {
    this.marks = placeholders.updateDeco(update, this.marks);
  }
}

// An editor takes the first language that it finds, so this one need only come before the kernel's.
const PIPELINE = Prec.highest([
  yamlLanguage,
  indentUnit.of("  "),
  ViewPlugin.fromClass(PlaceholderMarks, { decorations: (plugin) => plugin.marks }),
]);

/**
 * Makes a cell's editor a YAML editor for as long as its text starts with `%%tagma`.
 * @param {string} initialText
 * @returns {Extension}
 */
export function highlighting(initialText) {
  const mode = new Compartment();
  return [
    mode.of(MAGIC.test(initialText) ? PIPELINE : []),
    EditorState.transactionExtender.of(({ docChanged, newDoc, startState }) => {
      const wasPipeline = mode.get(startState) === PIPELINE;
      if (!docChanged || MAGIC.test(newDoc.toString()) === wasPipeline) return null;
      return { effects: mode.reconfigure(wasPipeline ? [] : PIPELINE) };
    }),
  ];
}

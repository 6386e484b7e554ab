// What the console and the browser send each other. The Python side is ../../console/visit.py and hosting.py.

import type { AnswerErrors, FormField, Html, Model } from "./messages.js";

export type ConsoleRequest =
  | { do: "go"; address: string }
  | { do: "act"; action: string; fields: Record<string, unknown> }
  | { do: "widget"; id: string; content: unknown };

export type ConsoleNews =
  | PageFrame
  | WidgetOpening
  | { type: "update"; id: string; state: Record<string, unknown> }
  | { type: "custom"; id: string; content: unknown };

/** A widget's code and state. It comes before the first page that shows the widget. */
export interface WidgetOpening {
  type: "open";
  id: string;
  esm: string;
  css: string;
  state: Record<string, unknown>;
}

export interface PageFrame {
  type: "page";
  /** It goes up each time that a page is opened. */
  serial: number;
  address: string;
  title: string;
  /** The address of the tab that the page is under. */
  section: string;
  workdir: string;
  /** How many gates are open. */
  waiting: number;
  notice: Html;
  parts: PagePart[];
}

/** It has one of `html`, `widget` and `form`. A widget's part has that widget's id. */
export interface PagePart {
  id: string;
  css_class: string;
  html?: Html;
  widget?: true;
  form?: InputForm;
}

export interface InputForm extends AnswerErrors {
  fields: FormField[];
  /** It goes up with each submission, so that a repeated error still enables the button. */
  serial: number;
}

/** In a cell, each view of the widget has a visit of its own. A null request ends that. */
export type ConsoleModel = Model<
  object,
  { view: string; request: ConsoleRequest | null },
  ConsoleNews & { view: string }
>;

// Small stateless elements that several pages use. components.css has their styles.

import { createElement } from "./dom.js";

/** @typedef {import("./dom.js").Child} Child */

/**
 * Create a `div` with the CSS classes `className`.
 * @param {string} className
 * @param {...Child} children
 */
export function createContainer(className, ...children) {
  return createElement("div", { class: className }, children);
}

/**
 * Create a button that does not submit its form.
 * @param {Child} label
 * @param {(event: MouseEvent) => void} onClick
 * @param {object} [attributes]
 */
export function createButton(label, onClick, attributes = {}) {
  return createElement("button", { type: "button", onclick: onClick, ...attributes }, label);
}

/**
 * Create a form control with its label.
 * @param {string} label
 * @param {HTMLElement} control
 */
export function createField(label, control) {
  return createElement("label", { class: "field" }, createElement("span", {}, label), control);
}

/**
 * Create the options of a `select` element.
 * @param {[string, string][]} choices Pairs of a value and its label.
 */
export function createOptions(choices) {
  return choices.map(([value, label]) => createElement("option", { value }, label));
}

/**
 * Create a section with a border and a heading.
 * @param {string} title
 * @param {...Child} children
 */
export function createCard(title, ...children) {
  return createElement("section", { class: "card" }, createElement("h2", {}, title), children);
}

/**
 * Create a paragraph of secondary text.
 * @param {...Child} children
 */
export function createNote(...children) {
  return createElement("p", { class: "note" }, children);
}

/**
 * Create a small status label.
 * @param {string} label
 * @param {string} [className] For example "success", "info", "warning" or "danger".
 */
export function createChip(label, className = "") {
  return createElement("span", { class: `chip ${className}` }, label);
}

/**
 * Create a table with one header row.
 * @param {string} className
 * @param {Child[]} columnTitles
 * @param {Child[][]} rows The contents of each row's cells. The first cell is the row's header.
 */
export function createTable(className, columnTitles, rows) {
  const headerCells = columnTitles.map((title) => createElement("th", { scope: "col" }, title));
  const bodyRows = rows.map(([rowTitle, ...values]) => {
    const dataCells = values.map((value) => createElement("td", {}, value));
    return createElement("tr", {}, createElement("th", { scope: "row" }, rowTitle), dataCells);
  });
  const head = createElement("thead", {}, createElement("tr", {}, headerCells));
  return createElement("table", { class: className }, head, createElement("tbody", {}, bodyRows));
}

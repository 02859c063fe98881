// Element construction and incremental updates. Strings become only text nodes and attribute values, never markup.

const SVG_NAMESPACE = "http://www.w3.org/2000/svg";

/** @typedef {Node | string | false | null | undefined | Child[]} Child Falsy values are omitted. */

function setAttributes(element, attributes) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) {
      element.addEventListener(name.slice("on".length), value);
    } else if (name === "style") {
      for (const [property, propertyValue] of Object.entries(value)) element.style.setProperty(property, propertyValue);
    } else if (value !== false && value != null) {
      element.setAttribute(name, value === true ? "" : value);
    }
  }
}

/**
 * Create an HTML element.
 * @param {string} tagName
 * @param {object} [attributes] `onEVENT` adds a listener, and `style` is an object of CSS properties. True sets a
 *   boolean attribute. False, null and undefined set nothing.
 * @param {...Child} children
 * @returns {HTMLElement}
 */
export function createElement(tagName, attributes = {}, ...children) {
  const element = document.createElement(tagName);
  setAttributes(element, attributes);
  setChildren(element, children);
  return element;
}

/**
 * Create an SVG element. The arguments are those of `createElement`.
 * @returns {SVGElement}
 */
export function createSvgElement(tagName, attributes = {}, ...children) {
  const element = document.createElementNS(SVG_NAMESPACE, tagName);
  setAttributes(element, attributes);
  setChildren(element, children);
  return element;
}

/**
 * Replace all children of `element`.
 * @param {Element} element
 * @param {...Child} children
 */
export function setChildren(element, ...children) {
  element.replaceChildren(...children.flat(Infinity).filter(Boolean));
}

/** Renders an element's children only when the inputs change, which preserves focus, selection and playback. */
export class MemoizedView {
  #render;
  #renderedJson;

  /**
   * @param {Element} element
   * @param {(...inputs: any[]) => Child} render
   */
  constructor(element, render) {
    this.element = element;
    this.#render = render;
  }

  /** Render `inputs`, unless their JSON encoding equals that of the previous call. */
  update(...inputs) {
    const json = JSON.stringify(inputs);
    if (json === this.#renderedJson) return;
    this.#renderedJson = json;
    const focusedIndex = this.#listControls().indexOf(document.activeElement);
    setChildren(this.element, this.#render(...inputs));
    if (focusedIndex >= 0) {
      const controls = this.#listControls();
      const controlToFocus = controls[focusedIndex] ?? controls.at(-1);
      controlToFocus?.focus();
    }
  }

  #listControls() {
    return [...this.element.querySelectorAll("a, button")];
  }
}

/** Maintains one child component for each item of a list, and reuses a component for as long as its key is present. */
export class KeyedList {
  #getKey;
  #createComponent;
  #componentsByKey = new Map();

  /**
   * @param {Element} element The parent of the components' elements.
   * @param {(item: any) => string} getKey
   * @param {(item: any) => {element: Element, update: Function, dispose?: Function}} createComponent
   */
  constructor(element, getKey, createComponent) {
    this.element = element;
    this.#getKey = getKey;
    this.#createComponent = createComponent;
  }

  /** Add, remove and reorder components to match `items`, and call `update(item, ...sharedInputs)` on each. */
  update(items, ...sharedInputs) {
    const keys = new Set(items.map(this.#getKey));
    for (const [key, component] of this.#componentsByKey) {
      if (keys.has(key)) continue;
      component.dispose?.();
      component.element.remove();
      this.#componentsByKey.delete(key);
    }
    for (const [index, item] of items.entries()) {
      const key = this.#getKey(item);
      if (!this.#componentsByKey.has(key)) this.#componentsByKey.set(key, this.#createComponent(item));
      const component = this.#componentsByKey.get(key);
      const currentChild = this.element.children[index] ?? null;
      if (currentChild !== component.element) this.element.insertBefore(component.element, currentChild);
      component.update(item, ...sharedInputs);
    }
  }
}

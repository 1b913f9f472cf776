// The one way that elements are made. A string child is always text.

/** @param {Child} child @returns {(Node | string)[]} */
function flatten(child) {
  if (Array.isArray(child)) return child.flatMap(flatten);
  if (child === null || child === undefined || child === false) return [];
  return [child instanceof Node ? child : String(child)];
}

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {string | Record<string, any>} [attributes] a class, or attributes and `on…` listeners
 * @param {...Child} children
 */
export function h(tag, attributes = '', ...children) {
  const element = document.createElement(tag);
  const named = typeof attributes === 'string' ? {class: attributes || null} : attributes;
  for (const [name, value] of Object.entries(named)) {
    if (name.startsWith('on')) element.addEventListener(name.slice(2), value);
    else if (value === true) element.setAttribute(name, '');
    else if ((value ?? false) !== false) element.setAttribute(name, value);
  }
  element.append(...flatten(children));
  return element;
}

/** @param {Element} element @param {...Child} children */
export const fill = (element, ...children) => element.replaceChildren(...flatten(children));

let ids = 0;

export const uniqueId = () => `id${++ids}`;

// Builds and updates elements. A string always becomes a text node, so nothing from a sensor is read as HTML.

export type Child = Node | string | false | null | undefined | Child[];
type Attributes = Record<string, string | number | false | undefined>;

/** An HTML element. `spec` is a tag, then any classes: `td.number.faint`. */
export const h = builder('http://www.w3.org/1999/xhtml');
export const svg = builder('http://www.w3.org/2000/svg');

function builder(namespace: string) {
  return (spec: string, attributes: Attributes = {}, ...children: Child[]): Element => {
    const [tag, ...classes] = spec.split('.');
    const element = document.createElementNS(namespace, tag!);
    const className = [...classes, attributes.class].filter(Boolean).join(' ');
    for (const [name, value] of Object.entries<Attributes[string]>({
      ...attributes,
      class: className || false,
    })) {
      if (value !== false && value !== undefined) setAttribute(element, name, String(value));
    }
    element.append(...toNodes(children));
    return element;
  };
}

export function byId<T extends HTMLElement = HTMLElement>(id: string): T {
  return document.getElementById(id) as T;
}

/** Gives `parent` these children, touching only what differs, so that selection, focus and scrolling last. */
export function patch(parent: Element, ...children: Child[]): void {
  const wanted = toNodes(children);
  while (parent.childNodes.length > wanted.length) parent.lastChild!.remove();
  for (const [index, next] of wanted.entries()) {
    const current = parent.childNodes[index];
    if (!current) parent.append(next);
    else if (current.nodeName !== next.nodeName) current.replaceWith(next);
    else if (current.isEqualNode(next)) continue;
    else if (current instanceof Element) patchElement(current, next as Element);
    else current.nodeValue = next.nodeValue;
  }
}

function patchElement(current: Element, next: Element): void {
  // Whether a `details` is open is the user's choice.
  if (current instanceof HTMLDetailsElement) next.toggleAttribute('open', current.open);
  for (const name of current.getAttributeNames()) if (!next.hasAttribute(name)) current.removeAttribute(name);
  for (const { name, value } of next.attributes) {
    if (current.getAttribute(name) !== value) setAttribute(current, name, value);
  }
  patch(current, ...next.childNodes);
}

function setAttribute(element: Element, name: string, value: string): void {
  // The content security policy refuses a style as an attribute, and allows it as a property.
  if (name === 'style') (element as HTMLElement).style.cssText = value;
  else element.setAttribute(name, value);
}

function toNodes(child: Child): Node[] {
  if (Array.isArray(child)) return child.flatMap(toNodes);
  if (!child) return [];
  return [typeof child === 'string' ? document.createTextNode(child) : child];
}

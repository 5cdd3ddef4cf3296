// What the user has chosen lives in the address, after `#`, so it outlasts a reload and can be sent as a link.
import { h, patch } from './dom.js';
import { redraw } from './panel.js';

/** Parameters to change. An empty value removes one. */
type Changes = Record<string, string>;

const current = (): URLSearchParams => new URLSearchParams(location.hash.slice(1));

/** The empty string if the address has no such parameter. */
export const param = (name: string): string => current().get(name) ?? '';

/** An `href` that makes these changes and keeps the other parameters. */
export function hrefTo(changes: Changes): string {
  const params = current();
  for (const [name, value] of Object.entries(changes)) {
    if (value === '') params.delete(name);
    else params.set(name, value);
  }
  return `#${params.toString()}`;
}

export const hrefToStep = (step: string, key = ''): string => hrefTo({ view: 'step', step, key });

/** Changes the address without adding to the browser's history. */
export function setParams(changes: Changes): void {
  history.replaceState(null, '', hrefTo(changes));
  redraw();
}

/** A search box whose text is the parameter `name`. */
export function searchBox(name: string, label: string, placeholder: string): HTMLInputElement {
  const box = h('input', { type: 'search', 'aria-label': label, placeholder }) as HTMLInputElement;
  box.value = param(name);
  box.addEventListener('input', () => setParams({ [name]: box.value }));
  addEventListener('hashchange', () => (box.value = param(name)));
  return box;
}

/** A drop-down list whose choice is the parameter `name`. */
export function picker(name: string, label: string) {
  const element = h('select', { 'aria-label': label, hidden: '' }) as HTMLSelectElement;
  element.addEventListener('input', () => setParams({ [name]: element.value }));
  return {
    element,
    /** Offers `choices`, and returns the one that the user has picked, or else `fallback`. */
    choose(choices: string[], fallback = choices[0] ?? ''): string {
      const chosen = choices.includes(param(name)) ? param(name) : fallback;
      patch(
        element,
        choices.map((value) => h('option', { value }, value)),
      );
      element.value = chosen;
      element.hidden = choices.length < 2;
      return chosen;
    },
  };
}

// The page is a few views, and a view is a list of panels. `views.ts` lists them.
import type { JobStatus } from '../../job/status.js';
import { type Child, h } from './dom.js';

export interface Panel {
  element: Element;
  /** Called only while the panel is in sight: for each new status, and after `redraw()`. */
  show(status: JobStatus): void;
}

export interface View {
  id: string;
  /** A view without a title has no tab, and is reached by links. */
  title?: string;
  /** A count beside the title, unless it is 0. */
  count?(status: JobStatus): number;
  panels: Panel[];
}

/** Has the panels in sight shown again. */
export const redraw = (): void => void dispatchEvent(new Event('redraw'));

/** A panel's frame. `spec` is `section.card`, `section.card.half`, or `section` around cards of its own. */
export function section(spec: string, title: string, controls: Child, ...content: Child[]): Element {
  return h(spec, {}, h('header', {}, h('h2', {}, title), controls), content);
}

/** An area that scrolls, also by keyboard. */
export function scroller(spec: string, label: string, ...content: Child[]): Element {
  return h(`${spec}.scroll`, { tabindex: 0, role: 'group', 'aria-label': label }, content);
}

/** The colour keys of a chart, as class and label. */
export function legend(keys: Record<string, string>): Element {
  return h(
    'p.aside.keys',
    {},
    Object.entries(keys).map(([kind, label]) => h('span.key', { class: kind }, label)),
  );
}

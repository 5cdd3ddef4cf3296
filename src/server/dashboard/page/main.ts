// Asks the server for the topology's status, and shows the view that the address names.
import type { JobStatus } from '../../job/status.js';
import { hrefTo, param } from './address.js';
import { request, type RequestError } from './api.js';
import { showCondition } from './condition.js';
import { byId, h, patch } from './dom.js';
import { count } from './format.js';
import type { View } from './panel.js';
import { smoother } from './smoothing.js';
import { VIEWS } from './views.js';

const POLL_MS = 1_000;
const HIDDEN_POLL_MS = 5_000;

const smoothed = smoother();
let status: JobStatus | undefined;
let error: RequestError | undefined;
let paused = false;
let shown: View | undefined;

function render(): void {
  showCondition(status, { error, paused });
  if (!status || document.hidden) return;
  const view = VIEWS.find(({ id }) => id === param('view')) ?? VIEWS[0]!;
  showTabs(view, status);
  if (view !== shown) enter(view);
  for (const panel of view.panels) panel.show(status);
}

function enter(view: View): void {
  const main = byId('main');
  const hadFocus = main.contains(document.activeElement);
  main.replaceChildren(...view.panels.map(({ element }) => element));
  // The link that led here has gone with its view.
  if (hadFocus) main.focus({ preventScroll: true });
  scrollTo(0, 0);
  shown = view;
}

function showTabs(current: View, status: JobStatus): void {
  const tabs = VIEWS.filter(({ title }) => title).map((view) => {
    const counted = view.count?.(status) ?? 0;
    return h(
      'a',
      { href: hrefTo({ view: view.id }), 'aria-current': view === current && 'page' },
      view.title,
      counted > 0 && h('span.badge.warn', {}, count(counted)),
    );
  });
  patch(byId('tabs'), tabs);
}

async function poll(): Promise<void> {
  let failure: RequestError | undefined;
  const next = paused
    ? status
    : await request<JobStatus>('api/status').catch((cause: RequestError) => void (failure = cause));
  // A new start time means a new run, whose page may differ.
  if (next && status && next.startedAt !== status.startedAt) return location.reload();
  setTimeout(() => void poll(), document.hidden ? HIDDEN_POLL_MS : POLL_MS);
  if (paused) return;
  error = failure;
  if (next) status = { ...next, ...smoothed(next) };
  render();
}

byId('pause').addEventListener('click', () => {
  paused = !paused;
  byId('pause').textContent = paused ? 'Resume page' : 'Pause page';
  render();
});
for (const event of ['redraw', 'hashchange', 'resize', 'visibilitychange']) {
  addEventListener(event, render);
}
matchMedia('(prefers-color-scheme: dark)').addEventListener('change', render);
void poll();

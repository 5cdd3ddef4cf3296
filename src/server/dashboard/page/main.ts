// Asks the run for its status, and shows it. History is kept here, so that the run keeps none.
import type { Status } from '../../../protocol/status.js';
import { byId } from './dom.js';
import { flowOf } from './flow.js';
import { showGraph } from './graph.js';
import { showRejected, showTimeline } from './journal.js';
import { showJourney } from './journey.js';
import { recordLatency, showLatency } from './latency.js';
import { showNodes } from './nodes.js';
import { showCondition, showOverview } from './overview.js';
import { recordResults, showResults } from './results.js';
import { smoother } from './smoothing.js';
import { showTasks } from './tasks.js';

const POLL_MS = 1_000;
const HIDDEN_POLL_MS = 5_000;
const ANSWER_WITHIN_MS = 8_000;
// Not relative, since `fetch` refuses an address with a login in it, which the page's own may have.
const STATUS_URL = new URL('api/status', location.origin + location.pathname);

const PANELS = [showOverview, showNodes, showLatency, showResults, showTimeline, showRejected, showTasks];

const smoothed = smoother();
let status: Status | undefined;
let lost = false;
let paused = false;

function render(): void {
  showCondition(status, { lost, paused });
  if (!status || document.hidden) return;
  // A topology that is stopped, or has failed, has nothing to show but its name and its condition.
  byId('main').hidden = status.tasks.length === 0;
  if (status.tasks.length === 0) return showOverview(status);
  for (const show of PANELS) show(status);
  const flow = flowOf(status);
  showJourney(status, flow);
  showGraph(flow);
}

async function fetchStatus(): Promise<Status | undefined> {
  try {
    const response = await fetch(STATUS_URL, { signal: AbortSignal.timeout(ANSWER_WITHIN_MS) });
    return response.ok ? ((await response.json()) as Status) : undefined;
  } catch {
    return undefined;
  }
}

async function poll(): Promise<void> {
  const next = paused ? status : await fetchStatus();
  // A new start time means a new run, whose history and page may both differ.
  if (next && status && next.startedAt !== status.startedAt) return location.reload();
  setTimeout(() => void poll(), document.hidden ? HIDDEN_POLL_MS : POLL_MS);
  if (paused) return;
  lost = !next;
  if (next) {
    status = smoothed(next);
    recordLatency(next);
    recordResults(next);
  }
  render();
}

byId('pause').addEventListener('click', () => {
  paused = !paused;
  byId('pause').textContent = paused ? 'Resume page' : 'Pause page';
  render();
});
for (const event of ['input', 'visibilitychange']) document.addEventListener(event, render);
addEventListener('resize', render);
matchMedia('(prefers-color-scheme: dark)').addEventListener('change', render);
void poll();

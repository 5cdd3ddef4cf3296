// What is wrong at one moment, by the latest reports.
import type { TaskActivity } from '../protocol/reports.js';
import type { HealthProblem, LogStatus, NodeStatus, RegionStatus } from '../protocol/status.js';

/** How long a sink or a step may get nothing through. */
export const STALL_MS = 10_000;
/** Longer than a reconnection, the restart of a local node, or a full log's wait for a checkpoint. */
const HICCUP_MS = 3_000;
/** A stall must show in a second look, since the first may follow a pause of this process and see an old report. */
const SECOND_LOOK_MS = 500;
const DEAD_LETTERS_SHARE = 0.5;

export interface HealthFacts {
  now: number;
  monotonic: number;
  isStarting: boolean;
  /** Without the broker there are no reports. */
  hasBroker: boolean;
  /** Why the embedded broker makes publishers wait, if it does. */
  holdUp?: string;
  nodes: Pick<NodeStatus, 'id' | 'state' | 'overloaded'>[];
  logs: (Pick<LogStatus, 'node' | 'full' | 'connected' | 'backlog' | 'lossWarnings'> & {
    step: string;
    isSource: boolean;
  })[];
  regions: Pick<RegionStatus, 'id' | 'state' | 'storeError'>[];
  tasks: (Pick<TaskActivity, 'stalled' | 'stateError'> & { step: string; node: string })[];
  /** For each step, how many tuples it has handled in this run, and how many of those it has rejected. */
  steps: { step: string; handled: number; failed: number; reason?: string }[];
  deadLetters?: { bytes: number; maxBytes: number };
}

export interface Symptom extends Omit<HealthProblem, 'since'> {
  /** How long it must last to be a problem. */
  graceMs: number;
  /** When it began, if that was before it showed. */
  since?: number;
  /** Tells apart symptoms of one kind, step and node. */
  subject?: string;
}

const symptom =
  (severity: Symptom['severity']) =>
  (kind: Symptom['kind'], message: string, more?: Partial<Symptom>): Symptom => ({
    kind,
    severity,
    message,
    graceMs: HICCUP_MS,
    ...more,
  });
export const failing = symptom('failing');
export const degraded = symptom('degraded');

export function symptomsOf(facts: HealthFacts): Symptom[] {
  return [ofBroker, ofLogs, ofTasks, ofNodes, ofRegions, ofDeadLetters].flatMap((part) => [...part(facts)]);
}

function* ofBroker({ hasBroker, holdUp }: HealthFacts): Iterable<Symptom> {
  if (!hasBroker) yield failing('broker-unreachable', 'the broker cannot be reached');
  if (holdUp) yield failing('publishers-held', `the embedded broker makes publishers wait: ${holdUp}`);
}

function* ofLogs({ logs }: HealthFacts): Iterable<Symptom> {
  for (const { step, node, isSource, connected, full, lossWarnings } of logs) {
    if (!connected)
      yield failing('source-disconnected', `${step} is not connected to its input`, { step, node });
    if (full) {
      const message = `${step} takes no input: its log is at its cap, or its disk is full or failing`;
      yield (isSource ? failing : degraded)('log-full', message, { step, node });
    }
    for (const warning of lossWarnings)
      yield degraded('input-at-risk', `${step}: ${warning}`, { step, node, subject: warning, graceMs: 0 });
  }
}

function* ofTasks({ tasks, now }: HealthFacts): Iterable<Symptom> {
  for (const { step, node, stalled, stateError } of tasks) {
    if (stateError)
      yield failing('state-not-stored', `${step} cannot write its state: ${stateError}`, { step, node });
    if (stalled && now - stalled.since >= STALL_MS - SECOND_LOOK_MS) {
      const message = `${step} has results waiting and delivers none: ${stalled.cause}`;
      yield failing('sink-stalled', message, { step, node, since: stalled.since, graceMs: SECOND_LOOK_MS });
    }
  }
}

function* ofNodes({ nodes, isStarting }: HealthFacts): Iterable<Symptom> {
  for (const { id: node, state, overloaded } of isStarting ? [] : nodes) {
    if (state === 'down') yield degraded('node-down', `node ${node} is down`, { node });
    if (state === 'starting')
      yield degraded('node-down', `node ${node} has not joined`, { node, graceMs: STALL_MS });
    if (overloaded) {
      const message = `node ${node} is over its CPU or RAM threshold`;
      yield degraded('node-overloaded', message, { node, graceMs: 3 * STALL_MS });
    }
  }
}

function* ofRegions({ regions, isStarting }: HealthFacts): Iterable<Symptom> {
  for (const { id: subject, state, storeError } of regions) {
    if (storeError) {
      const message = `region ${subject} cannot store checkpoints: ${storeError}`;
      yield degraded('checkpoints-not-stored', message, { subject });
    }
    if (state !== 'running' && !isStarting)
      yield degraded('region-down', `region ${subject} is not running`, { subject, graceMs: STALL_MS });
  }
}

function* ofDeadLetters({ deadLetters }: HealthFacts): Iterable<Symptom> {
  if (!deadLetters || deadLetters.bytes <= DEAD_LETTERS_SHARE * deadLetters.maxBytes) return;
  const message =
    'dead letters fill over half of their space, and at its cap the oldest go: replay or purge them with `freshet rejected`';
  yield degraded('dead-letters-filling', message, { graceMs: 0 });
}

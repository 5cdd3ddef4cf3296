// The symptoms that a single snapshot shows.
import type { HealthProblem } from '../../protocol/status.js';
import { stepNameOf } from '../../api/execution-graph.js';
import type { HealthSnapshot } from './snapshot.js';

/** How long a sink or a step may make no progress. */
export const STALL_MS = 10_000;
/** Longer than a reconnection, the restart of a local node, or a full log's wait for a checkpoint. */
const DEFAULT_GRACE_MS = 3_000;
/** A stall must show in two snapshots, since the first may follow a pause of this process and hold an old report. */
const CONFIRM_MS = 500;
const DEAD_LETTERS_SHARE = 0.5;

export interface Symptom extends Omit<HealthProblem, 'since'> {
  /** How long the symptom must last to be a problem. */
  graceMs: number;
  /** When the symptom began, if that was before it was first seen. */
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
    graceMs: DEFAULT_GRACE_MS,
    ...more,
  });
export const failing = symptom('failing');
export const degraded = symptom('degraded');

export function symptomsOf(snapshot: HealthSnapshot): Symptom[] {
  return [ofBroker, ofLogs, ofTasks, ofOverloads, ofNodes, ofRegions, ofDeadLetters].flatMap((part) => [
    ...part(snapshot),
  ]);
}

function* ofBroker({ hasBroker, whyPublishersWait }: HealthSnapshot): Iterable<Symptom> {
  if (!hasBroker) yield failing('broker-unreachable', 'the broker cannot be reached');
  if (whyPublishersWait)
    yield failing('publishers-held', `the embedded broker makes publishers wait: ${whyPublishersWait}`);
}

function* ofLogs({ logs }: HealthSnapshot): Iterable<Symptom> {
  for (const { step, node, isSource, connected, cause, problems, full, lossWarnings } of logs) {
    if (!connected) {
      const message = `${step} is not connected to its input${cause ? `: ${cause}` : ''}`;
      yield failing('source-disconnected', message, { step, node });
    } else if (problems) {
      yield degraded('input-unreadable', `${step} cannot read ${problems.join('; ')}`, { step, node });
    }
    if (full) {
      const message = `${step} takes no input: its log is at its cap, or its disk is full or failing`;
      yield (isSource ? failing : degraded)('log-full', message, { step, node });
    }
    for (const warning of lossWarnings)
      yield degraded('input-at-risk', `${step}: ${warning}`, { step, node, subject: warning, graceMs: 0 });
  }
}

function* ofTasks({ tasks, now }: HealthSnapshot): Iterable<Symptom> {
  for (const { step, node, stalled, stateError } of tasks) {
    if (stateError)
      yield failing('state-not-stored', `${step} cannot write its state: ${stateError}`, { step, node });
    if (stalled && now - stalled.since >= STALL_MS - CONFIRM_MS) {
      const message = `${step} has results waiting and delivers none: ${stalled.cause}`;
      yield failing('sink-stalled', message, { step, node, since: stalled.since, graceMs: CONFIRM_MS });
    }
  }
}

/** The scaler has already seen each of these last for some seconds. */
function* ofOverloads({ overloads }: HealthSnapshot): Iterable<Symptom> {
  for (const { cause, node, unit, link, message } of overloads)
    yield degraded('overloaded', message, {
      cause,
      node,
      step: unit && stepNameOf(unit),
      subject: link,
      graceMs: 0,
    });
}

function* ofNodes({ nodes, isStarting }: HealthSnapshot): Iterable<Symptom> {
  for (const { id: node, disruption } of nodes)
    if (disruption) yield degraded('disruptive', disruption, { node, graceMs: 0 });
  for (const { id: node, state, overloaded } of isStarting ? [] : nodes) {
    if (state === 'down') yield degraded('node-down', `node ${node} is down`, { node });
    if (state === 'starting')
      yield degraded('node-down', `node ${node} has not joined`, { node, graceMs: STALL_MS });
    if (overloaded) {
      const message = `node ${node} is over its CPU or RAM threshold`;
      yield degraded('node-overloaded', message, { node });
    }
  }
}

function* ofRegions({ regions, isStarting }: HealthSnapshot): Iterable<Symptom> {
  for (const { id: subject, state, storeError } of regions) {
    if (storeError) {
      const message = `region ${subject} cannot store checkpoints: ${storeError}`;
      yield degraded('checkpoints-not-stored', message, { subject });
    }
    if (state !== 'running' && !isStarting)
      yield degraded('region-down', `region ${subject} is not running`, { subject, graceMs: STALL_MS });
  }
}

function* ofDeadLetters({ deadLetters }: HealthSnapshot): Iterable<Symptom> {
  if (!deadLetters || deadLetters.bytes <= DEAD_LETTERS_SHARE * deadLetters.maxBytes) return;
  const message =
    'dead letters fill over half of their space, and at its cap the oldest go: replay or purge them with `freshet rejected`';
  yield degraded('dead-letters-filling', message, { graceMs: 0 });
}

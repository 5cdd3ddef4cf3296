// What is wrong with a topology or a step, in the form in which the page shows it.
import type { HealthProblem, Status, TaskStatus } from '../../../protocol/status.js';
import { plural } from './format.js';
import { sum } from './sums.js';

/** How long a step is marked as recovered. */
const RECOVERED_MS = 15 * 60_000;

export interface Mark {
  label: string;
  tone: 'good' | 'warn' | 'bad' | '';
}

export const SEVERITY_TONES = { failing: 'bad', degraded: 'warn' } as const;

export const alertsIn = (tasks: TaskStatus[]): number => sum(tasks.map(({ alerts = 0 }) => alerts));

export const alertMark = (alerts: number): Mark => ({ label: plural(alerts, 'alert'), tone: 'bad' });

/** The steps whose problems have lately ended, each with the time. */
export function recoveries({ events, health, time: now }: Status): Map<string, number> {
  const recovered = new Map<string, number>();
  for (const { kind, step, time, message } of events) {
    const isRecovery = kind === 'health' && message.startsWith('resolved') && now - time < RECOVERED_MS;
    if (step && isRecovery) recovered.set(step, time);
  }
  for (const { step } of health.problems) if (step) recovered.delete(step);
  return recovered;
}

/** The worst trouble among these tasks of one step, if they have any. */
export function markOf(status: Status, tasks: TaskStatus[]): Mark | undefined {
  const isTheirs = ({ step, node }: HealthProblem): boolean =>
    tasks.some((task) => task.operator === step && (node === undefined || node === task.node));
  const severity = status.health.problems.find(isTheirs)?.severity;
  const isOn = (id: string): boolean => tasks.some(({ node }) => node === id);
  const alerts = alertsIn(tasks);

  if (severity === 'failing') return { label: 'failing', tone: 'bad' };
  if (tasks.some(({ node }) => node === null)) return { label: 'not running', tone: 'bad' };
  if (status.nodes.some(({ id, state }) => state === 'suspect' && isOn(id)))
    return { label: 'no answer', tone: 'warn' };
  if (alerts > 0) return alertMark(alerts);
  if (severity) return { label: 'degraded', tone: 'warn' };
  return tasks[0] && recoveries(status).has(tasks[0].operator)
    ? { label: 'recovered', tone: 'good' }
    : undefined;
}

export const markOfStep = (status: Status, step: string): Mark | undefined =>
  markOf(
    status,
    status.tasks.filter(({ operator }) => operator === step),
  );

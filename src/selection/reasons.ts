// Says why a switch was made.
import type { LinkLoad } from './link-load.js';
import type { Observation } from './observation.js';
import type { Price, Resource, Use } from './pricing.js';
import { LINK_THRESHOLD } from './targets.js';

const NAMES: Partial<Record<Resource, string>> = { cpu: 'CPU', mainThread: 'the main thread', ram: 'RAM' };

const figure = (value: number): number => Number(value.toPrecision(value < 100 ? 2 : 4));

export function describeNeed(
  resource: Resource,
  use: Use,
  links: readonly LinkLoad[],
  observation: Observation,
): string {
  const { limits, resources } = observation;
  const needs = (subject: string, share: number, name: string, threshold: number): string =>
    `${subject} ${Math.ceil(100 * share)}% of ${name}, over the threshold of ${threshold}%`;
  const link = links.find(({ name }) => name === resource);
  if (link) {
    const subject = link.catchUp > 0 ? 'the load and its backlog need' : 'the load needs';
    const name = `${link.name} (${figure(link.mbps * link.count)} Mbit/s)`;
    return needs(subject, link.utilisation + link.catchUp, name, 100 * LINK_THRESHOLD);
  }
  const whole = resource === 'ram' ? resources.memory.limit : resource === 'cpu' ? resources.cpu.limit : 1;
  const threshold = resource === 'ram' ? limits.ramThreshold : limits.cpuThreshold;
  return needs('the load needs', use[resource]! / whole, NAMES[resource]!, threshold);
}

export function describeGain(from: Price, to: Price): string {
  if (to.latencyMs >= from.latencyMs) return 'it makes room for another task';
  if (to.penaltyMs < from.penaltyMs) return 'there is room for its better quality';
  const [toMs, fromMs] = [to, from].map(({ latencyMs, penaltyMs }) => figure(latencyMs - penaltyMs));
  return `there is room for it, and it takes ${toMs} ms against ${fromMs}`;
}

// Asks the nodes what they have seen of the job's tuples, and joins their answers. Nothing is kept here.
import { stepNameOf } from '../api/execution-graph.js';
import { type Clock, within } from '../platform/clock.js';
import { ensure } from '../platform/collections.js';
import {
  compareNames,
  LISTED_FIELDS,
  mergeSensor,
  type NameQuery,
  type ResultLine,
  type ResultLines,
  type ResultQuery,
  type Sensor,
  type SensorPage,
  type StepSamples,
} from '../protocol/taps.js';
import type { Member } from './membership/member.js';
import type { WorkerSession } from './membership/worker-session.js';

const ANSWER_MS = 3_000;
/** Up to this many nodes may each send a whole answer. With more nodes, each sends less, so the total stays the same. */
const FULL_ANSWERS = 4;

/** `missing` names the nodes that are away or did not answer. */
export type FromNodes<T> = T & { missing: string[] };

export interface SensorList extends SensorPage {
  /** Several nodes may know one sensor, so with several nodes `matches` is only the least that there are. */
  isExact: boolean;
  hasMore: boolean;
}

function groupBy<T>(items: T[], nameOf: (item: T) => string): T[][] {
  const groups = new Map<string, T[]>();
  for (const item of items) ensure(groups, nameOf(item), () => []).push(item);
  return [...groups].sort(([a], [b]) => compareNames(a, b)).map(([, group]) => group);
}

function mergeLine(parts: ResultLine[]): ResultLine {
  const points = new Map(parts.flatMap(({ times, values }) => times.map((time, i) => [time, values[i]!])));
  const times = [...points.keys()].sort((a, b) => a - b);
  return { key: parts[0]!.key, times, values: times.map((time) => points.get(time)!) };
}

const shareOf = (limit: number, nodes: Member[]): number =>
  Math.ceil(limit * Math.min(1, FULL_ANSWERS / nodes.length));

export class TapQueries {
  constructor(
    private readonly members: ReadonlyMap<string, Member>,
    private readonly clock: Clock,
  ) {}

  async findSensors(query: NameQuery): Promise<FromNodes<SensorList>> {
    const { answers, missing } = await this.ask([...this.members.values()], (node) =>
      node.call('findSensors', { ...query, limit: query.limit + 1 }),
    );
    const found = groupBy(
      answers.flatMap(({ sensors }) => sensors),
      ({ name }) => name,
    );
    const counts = answers.map(({ matches }) => matches).filter((count) => count > 0);
    return {
      sensors: found.slice(0, query.limit).map((parts) => mergeSensor(parts, LISTED_FIELDS)),
      matches: Math.max(found.length, ...counts),
      isExact: counts.length < 2 || answers.every(({ sensors, matches }) => sensors.length === matches),
      hasMore: found.length > query.limit,
      missing,
    };
  }

  async readSensor(name: string, fields: NameQuery): Promise<FromNodes<{ sensor: Sensor | null }>> {
    const { answers, missing } = await this.ask([...this.members.values()], (node) =>
      node.call('readSensor', { name, fields }),
    );
    const parts = answers.flatMap((part) => part ?? []);
    return { sensor: parts.length > 0 ? mergeSensor(parts, fields.limit) : null, missing };
  }

  async readSamples(step: string, limit: number): Promise<FromNodes<StepSamples>> {
    const nodes = this.nodesOf(step);
    const { answers, missing } = await this.ask(nodes, (node) =>
      node.call('readSamples', { step, limit: shareOf(limit, nodes) }),
    );
    const newest = (side: keyof StepSamples) =>
      answers
        .flatMap((answer) => answer[side])
        .sort((a, b) => b.time - a.time)
        .slice(0, limit);
    return { input: newest('input'), output: newest('output'), missing };
  }

  async readResults(query: ResultQuery): Promise<FromNodes<ResultLines>> {
    const nodes = this.nodesOf(query.sink);
    const { answers, missing } = await this.ask(nodes, (node) =>
      node.call('readResults', { ...query, limit: shareOf(query.limit, nodes) }),
    );
    const measures = [...new Set(answers.flatMap((answer) => answer.measures))].sort();
    const measure = measures.includes(query.measure!)
      ? query.measure
      : answers.find((answer) => answer.measure !== undefined)?.measure;
    // Each node has chosen by itself, and perhaps differently.
    if (
      measure !== query.measure &&
      answers.some((one) => one.measure !== measure && one.measures.includes(measure!))
    )
      return this.readResults({ ...query, measure });
    const drawn = answers.filter((answer) => answer.measure === measure);
    const lines = groupBy(
      drawn.flatMap((answer) => answer.lines),
      ({ key }) => key,
    );
    const hasMoreKeys = lines.length > query.limit || drawn.some((answer) => answer.hasMoreKeys);
    return { measures, measure, lines: lines.slice(0, query.limit).map(mergeLine), hasMoreKeys, missing };
  }

  /** The nodes that run a task of the step, or have done so. */
  private nodesOf(step: string): Member[] {
    return [...this.members.values()].filter(({ work }) =>
      [...(work?.totals.keys() ?? [])].some((task) => stepNameOf(task) === step),
    );
  }

  private async ask<T>(nodes: Member[], call: (node: WorkerSession['connection']) => Promise<T>) {
    const answers: T[] = [];
    const missing: string[] = [];
    const outcomes = await Promise.allSettled(
      // A silent node is not asked, so that no questions pile up on its link.
      nodes.map(({ state, session }) =>
        state === 'up'
          ? within(this.clock, ANSWER_MS, call(session!.connection), Error)
          : Promise.reject(new Error(state)),
      ),
    );
    for (const [index, outcome] of outcomes.entries()) {
      if (outcome.status === 'fulfilled') answers.push(outcome.value);
      else missing.push(nodes[index]!.id);
    }
    return { answers, missing };
  }
}

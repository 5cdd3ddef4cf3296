// A status's rates cover about a second, in which a step that works in bursts would flicker to zero.
import type { EdgeStatus, Status, TaskStatus } from '../../../protocol/status.js';
import { groups, meanOf } from './sums.js';

const SPAN_MS = 10_000;

/** Returns a function that gives a status the mean rates of the last ten seconds. */
export function smoother(): (status: Status) => Status {
  let recent: Status[] = [];
  return (reported) => {
    const status = { ...reported, edges: [...reported.edges, ...missingEdges(reported, recent.at(-1))] };
    recent = [...recent.filter(({ time }) => Math.abs(status.time - time) < SPAN_MS), status];
    const taskOf = historyOf(
      recent.flatMap(({ tasks }) => tasks),
      ({ id }) => [id],
    );
    const edgeOf = historyOf(
      recent.flatMap(({ edges }) => edges),
      ({ from, to }) => [from, to],
    );
    return {
      ...status,
      tasks: status.tasks.map((task) => ({ ...task, ...meanTask(taskOf(task)) })),
      edges: status.edges.map((edge) => ({ ...edge, ...meanEdge(edgeOf(edge)) })),
    };
  };
}

/** A task that is not running reports no edges into it, and without them the graph would fall apart. */
function missingEdges({ edges, tasks }: Status, previous: Status | undefined): EdgeStatus[] {
  const silent = new Set(tasks.map(({ id }) => id));
  for (const { to } of edges) silent.delete(to);
  return previous?.edges.filter(({ to }) => silent.has(to)).map((edge) => ({ ...edge, rate: 0 })) ?? [];
}

function historyOf<T>(items: T[], keyOf: (item: T) => string[]): (item: T) => T[] {
  const histories = new Map(groups(items, keyOf));
  return (item) => histories.get(JSON.stringify(keyOf(item)))!;
}

function meanTask(history: TaskStatus[]): Partial<TaskStatus> {
  return {
    inputRate: meanOf(history.map((task) => [task.inputRate, 1])),
    outputRate: meanOf(history.map((task) => [task.outputRate, 1])),
    busy: meanOf(history.map((task) => [task.busy, 1])),
  };
}

function meanEdge(history: EdgeStatus[]): Partial<EdgeStatus> {
  return {
    rate: meanOf(history.map((edge) => [edge.rate, 1])),
    transitMs: meanOf(history.map((edge) => [edge.transitMs, edge.rate])),
  };
}

import { compressionFrom } from '../protocol/compression.js';
import { ensure } from '../platform/collections.js';
import type { Channel, RegionOrders, TaskOrder } from '../protocol/regions.js';
import { type Region, scopeOf, taskId, taskIdsOf, type Unit } from '../api/execution-graph.js';
import type { Peer } from '../transport/endpoint.js';

/** A node, for the length of one session with the driver's process. */
export interface Worker extends RegionOrders {
  readonly node: string;
  readonly peer: Peer;
  /** Never becomes false again: a node that comes back is a new worker. */
  readonly lost: boolean;
}

export interface TaskLocation {
  worker: Worker;
  implementation?: string;
}

/** A region, and where each of its tasks runs. */
export interface RegionPlan {
  region: Region;
  locations: Map<string, TaskLocation>;
}

export const workersOf = ({ locations }: RegionPlan): Worker[] => [
  ...new Set([...locations.values()].map(({ worker }) => worker)),
];

export function isSamePlan(a: RegionPlan | undefined, b: RegionPlan | undefined): boolean {
  if (!a || !b) return a === b;
  return (
    a.locations.size === b.locations.size &&
    [...a.locations].every(([task, { worker }]) => b.locations.get(task)?.worker === worker)
  );
}

/** Whether two plans have the same units, and differ only in their numbers of instances. */
export function isRescaling(a: RegionPlan, b: RegionPlan): boolean {
  const idsIn = ({ region }: RegionPlan): string => scopeOf(region).join();
  const stays = ([task, { worker }]: [string, TaskLocation]): boolean =>
    (b.locations.get(task)?.worker ?? worker) === worker;
  return idsIn(a) === idsIn(b) && [...a.locations].every(stays);
}

/** For each region, frames outstanding to one node stay below Mosquitto's default queue of 1,000. */
const FRAMES_PER_NODE = 600;
const WINDOW = { least: 2, most: 32 };

/** Each worker gets only its own tasks and their channels, so that the orders' total size is linear in the region's. */
export function ordersFor({ region, locations }: RegionPlan, tag: string): Map<Worker, TaskOrder[]> {
  const orders = new Map<string, TaskOrder>();
  const addTasks = ({ id, step, kind, parallelism, copyOn, missingInputs }: Unit, isHead: boolean): void => {
    const unit = { id, step, kind, parallelism, copyOn, ...(missingInputs && { missingInputs }) };
    for (let instance = 0; instance < parallelism; instance++) {
      const task = taskId(unit, instance);
      const { implementation } = locations.get(task)!;
      orders.set(task, { id: task, unit, instance, isHead, implementation, inputs: [], outputs: [] });
    }
  };
  for (const unit of region.heads) addTasks(unit, true);
  for (const unit of region.body) addTasks(unit, false);

  const units = new Map([...region.heads, ...region.body].map((unit) => [unit.id, unit]));
  const inbound = new Map<Worker, Channel[]>();
  let channelCount = 0;
  const connect = (from: string, to: string, inputIndex: number): Channel => {
    const [sender, receiver] = [locations.get(from)!.worker, locations.get(to)!.worker];
    const channel: Channel = { id: `${tag}.${channelCount++}`, from, to, inputIndex, window: 0 };
    if (sender === receiver) {
      orders.get(to)!.inputs.push(channel);
      return channel;
    }
    const compress =
      sender.peer.compress || receiver.peer.compress || compressionFrom(sender.node, sender.peer);
    orders.get(to)!.inputs.push({ ...channel, peer: sender.peer });
    channel.peer = { ...receiver.peer, compress };
    ensure(inbound, receiver, () => []).push(channel);
    return channel;
  };
  for (const unit of region.body) {
    for (const { from, index } of unit.inputs) {
      for (const sender of taskIdsOf(units.get(from)!)) {
        const channels = taskIdsOf(unit).map((to) => connect(sender, to, index));
        orders.get(sender)!.outputs.push({ step: unit.step, inputIndex: index, channels });
      }
    }
  }
  for (const toOneNode of inbound.values()) {
    const share = Math.floor(FRAMES_PER_NODE / toOneNode.length);
    for (const channel of toOneNode) channel.window = Math.min(WINDOW.most, Math.max(WINDOW.least, share));
  }

  const byWorker = new Map<Worker, TaskOrder[]>();
  for (const order of orders.values()) {
    const { worker } = locations.get(order.id)!;
    ensure(byWorker, worker, () => []).push(order);
  }
  return byWorker;
}

// A placer among fake nodes, in virtual time.
import { map } from 'rxjs';
import { Scheduler } from '../../../simulation/world/scheduler.js';
import { unitsOn } from '../../../src/coordinator/scheduling/job-assignment.js';
import { Member } from '../../../src/coordinator/membership/member.js';
import { LivePlacer } from '../../../src/coordinator/placement/live-placer.js';
import { LIVE_AGGREGATE } from '../../../src/coordinator/placement/strategy.js';
import { defineSink, defineSource } from '../../../src/index.js';
import { Planner } from '../../../src/planner-service/index.js';
import { every } from '../../../src/platform/clock.js';
import { hasLog, stepOf } from '../../../src/api/execution-graph.js';

export const source = defineSource('source', { open() {} });
export const sink = defineSink('sink', { open: () => ({ write() {} }) });
export const same = map((value) => value);

export function virtualTime() {
  const scheduler = new Scheduler();
  const now = () => scheduler.now;
  const after = (ms, action) => scheduler.after(ms, action);
  return { scheduler, clock: { now, monotonic: now, after, defer: (action) => after(0, action) } };
}

export const profile = (ms, more = {}) => {
  const usual = { selectivity: 1, outputBytes: 100, ramBytes: 0 };
  return { serviceMs: ms, cpuMs: ms, mainThreadMs: ms, ...usual, ...more };
};

/**
 * `nodes` gives each node's `tags`, `leg` (ms to the broker), `mbps`, `type`, `cores` and `local`.
 * `profiles` is by device type, step and implementation; a step's one profile stands for `rxjs`.
 */
export class Stage {
  members = new Map();
  /** Each call to a node, as `[node, method]`. */
  calls = [];
  /** The reason of each placement that moved a task. */
  moves = [];
  notices = [];
  solves = 0;
  /** What the tasks report: the sources' rate, ms a tuple by step, `more` fields by task, and how `busy` nodes' threads are. */
  live = undefined;
  /** By unit, in place of the topology's. */
  parallelism = {};
  /** The units that a standalone region feeds. */
  standalone = new Set();
  noise = () => 0;

  constructor(topology, { nodes, profiles = {}, ...options }) {
    Object.assign(this, virtualTime(), { topology, nodes, profiles });
    const algorithm = options.algorithm === 'round-robin' ? undefined : options.algorithm;
    const planner = new Planner({
      aggregate: LIVE_AGGREGATE,
      algorithm,
      timeLimitMs: Infinity,
      iterationLimit: 2_000,
    });
    const solver = {
      update: (problem) => {
        this.solves++;
        this.problem = problem;
        return (this.plan = planner.update(problem));
      },
    };
    const replan = () => this.clock.defer(() => void this.place());
    const host = { topology, clock: this.clock, replan, notice: ({ message }) => this.notices.push(message) };
    this.placer = new LivePlacer(host, { solver, ...options });
    for (const id of Object.keys(nodes)) this.add(id);
    every(this.clock, 1_000, () => this.report());
  }

  async start() {
    const placing = this.place();
    placing.catch(() => {});
    await this.run(1_600);
    await placing;
    return this;
  }

  run(ms) {
    return this.scheduler.run(ms);
  }

  nodeOf(task) {
    return this.placement.locations.get(task.includes('#') ? task : `${task}#0`).node;
  }

  join(id, node) {
    this.nodes[id] = node;
    this.add(id);
    return this.place();
  }

  leave(id) {
    this.members.delete(id);
    return this.place();
  }

  async place() {
    const nodes = [...this.members.values()];
    const units = unitsOn(this.topology, nodes).map((unit) => ({
      ...unit,
      parallelism: this.parallelism[unit.id] ?? unit.parallelism,
    }));
    const nodesFor = (unit) => {
      if (unit.copyOn) return [this.members.get(unit.copyOn)];
      const { on } = stepOf(this.topology, unit);
      return nodes.filter(({ tags }) => !on || tags.includes(on)).slice(0, hasLog(unit) ? 1 : Infinity);
    };
    const before = this.placement?.locations ?? [];
    const allowed = new Map(units.map((unit) => [unit.id, nodesFor(unit)]));
    this.placement = await this.placer.place({ units, allowed, standalone: this.standalone, nodes });
    if ([...before].some(([task, { node }]) => (this.placement.locations.get(task)?.node ?? node) !== node)) {
      this.moves.push(this.placement.reason);
    }
  }

  add(id) {
    const { tags = [], type = 'usual', cores = 4, local = false } = this.nodes[id];
    const member = new Member({ id, tags, remote: !local, settings: {} }, true);
    const hello = { id, tags: [], deviceType: type, machine: { cores, memoryBytes: 2 ** 30 }, settings: {} };
    member.onHello(hello, { address: id, incarnation: id });
    const legOf = (node) => this.nodes[node].leg ?? 0.1;
    const byStep = Object.entries(this.profiles[type] ?? {}).map(([step, given]) => [
      step,
      new Map(Object.entries('serviceMs' in given ? { rxjs: given } : given)),
    ]);
    const answers = {
      costs: () =>
        this.nodes[id].silent ? new Promise(() => {}) : { steps: new Map(byStep), sourceBytes: new Map() },
      measureDelay: ({ peer }) => legOf(id) + legOf(peer.address) + this.noise(),
      measureBandwidth: () => this.nodes[id].mbps ?? Infinity,
    };
    const call = async (method, argument) => {
      this.calls.push([id, method]);
      return answers[method](argument);
    };
    member.session = { heldParts: [], connection: { call } };
    this.members.set(id, member);
    this.placer.onNodeJoined(member);
  }

  report() {
    if (!this.live || !this.placement) return;
    const { rate, ms = {}, more = {}, busy = {} } = this.live;
    const at = this.clock.monotonic();
    for (const [id, share] of Object.entries(busy))
      this.members.get(id).report = { thread: { at, idleMs: at * (1 - share) } };
    for (const member of this.members.values()) member.work = { activity: new Map() };
    for (const [task, { node, implementation }] of this.placement.locations) {
      const step = this.topology.steps.find(({ name }) => name === task.split(/[@#]/)[0]);
      const [each, syncMs] = [
        rate / (this.parallelism[step.name] ?? step.parallelism),
        ms[step.name] ?? 0.01,
      ];
      this.members.get(node).work.activity.set(task, {
        implementation: step.kind === 'operator' ? (implementation ?? 'rxjs') : '',
        ...{
          inputRate: each,
          outputRate: each,
          outputBytes: 100,
          waitMs: 0,
          serviceMs: syncMs,
          syncMs,
          keys: 0,
          arrivalVariability: 0,
          serviceVariability: 0,
        },
        ...more[task],
      });
    }
  }
}

export const staged = (topology, options) => new Stage(topology, options).start();

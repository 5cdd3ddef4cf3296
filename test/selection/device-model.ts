// A device in simulated time, under the real reasoner: six cameras, a log, short queues, and cores shared fairly.
// Its meters keep wall times, so overload inflates them, and it throttles what the tasks receive.
import { Reasoner, REVIEW_MS } from '../../src/selection/reasoner.js';

const STEP_MS = 2;
const [CONCURRENCY, QUEUE] = [2, 4];
const POOL_THREADS = 4;
const GIB = 2 ** 30;

export const CODECS = {
  jpeg: { cpuMs: 12, bytes: 84_000 },
  webp: { cpuMs: 32, bytes: 34_000 },
  avif: { cpuMs: 95, bytes: 20_000 },
};

export const LEVELS = {
  ...CODECS,
  'avif-medium': { cpuMs: 90, bytes: 13_500, penaltyMs: 10_000 },
  'avif-low': { cpuMs: 88, bytes: 9_500, penaltyMs: 20_000 },
};

const profileOf = ({ cpuMs, bytes }) => ({
  ...{ serviceMs: cpuMs, cpuMs, mainThreadMs: 0, selectivity: 1 },
  ...{ inputBytes: 250_000, outputBytes: bytes, ramBytes: 0 },
});

export class DeviceModel {
  now = 0;
  /** Frames a second, and cores that other programs take. */
  rate = 0;
  others = 0;
  /** Threads of other programs that take all the time they can get. Each thread gets an equal share. */
  greedyThreads = 0;
  /** What the link's bandwidth is estimated to be, as a multiple of the truth. */
  linkError = 1;
  /** What an implementation really costs, as a multiple of CODECS. */
  cost = () => 1;
  /** The next gap between frames, as a multiple of the mean. */
  gap = () => 1;
  /** A link whose bandwidth is learnt at once: its rate, its queue, and the share of each frame that is sent. */
  mbps = Infinity;
  linkBytes = 0;
  wireShare = 1;
  stalled = false;
  /** The share of time that the main thread is busy, or waits for a core. */
  mainThread = 0;
  switches = [];
  feed = { accepted: 0, read: 0 };
  tasks = Array.from({ length: 6 }, (_, n) => ({
    id: `compress#${n}`,
    use: 'jpeg',
    arrived: 0,
    queued: 0,
    emittedBytes: 0,
    jobs: [],
  }));
  #work = [];
  #usedMs = 0;
  #othersMs = 0;
  #sentBytes = 0;
  #untilNext = 0;

  constructor({
    cores = 1,
    codecs = CODECS,
    profiled = codecs,
    limits = { uplinkMbps: 8, uplinks: 6 },
  } = {}) {
    this.cores = cores;
    this.codecs = codecs;
    this.limits = { cpuThreshold: 85, ramThreshold: 85, ...limits };
    const profiles = Object.entries(profiled ?? {}).map(([name, codec]) => [name, profileOf(codec)]);
    this.reasoner = new Reasoner(new Map(profiled ? [['compress', new Map(profiles)]] : []), () => 0);
  }

  get backlog() {
    return this.feed.accepted - this.feed.read;
  }

  get linkBacklogMs() {
    return this.linkBytes / (125 * this.mbps);
  }

  using(name) {
    return this.tasks.filter(({ use }) => use === name).length;
  }

  /** Gives the switches made meanwhile, each with its time since the call, and the mean CPU load. */
  run(seconds, changes = {}) {
    Object.assign(this, changes);
    const [start, before] = [this.now, this.switches.length];
    let busy = 0;
    while (this.now < start + seconds * 1_000) {
      for (let ms = 0; ms < REVIEW_MS; ms += STEP_MS) this.#step();
      busy += this.#usedMs + this.#othersMs;
      this.#review();
    }
    const switches = this.switches.slice(before).map((made) => ({ ...made, afterMs: made.at - start }));
    return { switches, cpu: (100 * busy) / (this.cores * (this.now - start)) };
  }

  #step() {
    const { tasks, feed } = this;
    this.now += STEP_MS;
    this.linkBytes = Math.max(0, this.linkBytes - 125 * this.mbps * STEP_MS);
    for (
      this.#untilNext -= (this.rate * STEP_MS) / 1_000;
      this.#untilNext < 0;
      this.#untilNext += this.gap()
    ) {
      feed.accepted++;
    }
    while (this.backlog > 0 && !this.stalled && tasks.every(({ queued }) => queued < QUEUE)) {
      const task = tasks[feed.read++ % tasks.length];
      task.arrived++;
      task.queued++;
    }
    for (const task of tasks) {
      for (; task.queued > 0 && task.jobs.length < CONCURRENCY; task.queued--) {
        task.jobs.push({
          task,
          use: task.use,
          since: this.now,
          leftMs: this.codecs[task.use].cpuMs * this.cost(task.use, this.now),
        });
      }
    }
    const jobs = tasks.flatMap((task) => task.jobs);
    const threads = Math.min(POOL_THREADS, jobs.length);
    const perThread = Math.min(1, (this.cores - this.others) / (threads + this.greedyThreads || 1));
    this.#othersMs += STEP_MS * (this.others + this.greedyThreads * perThread);
    for (const job of jobs) {
      const ms = Math.min(job.leftMs, (STEP_MS * perThread * threads) / jobs.length);
      this.#usedMs += ms;
      if ((job.leftMs -= ms) > 0) continue;
      const sizes = { bytesIn: 250_000, bytesOut: this.codecs[job.use].bytes };
      job.task.emittedBytes += sizes.bytesOut;
      this.linkBytes += this.wireShare * sizes.bytesOut;
      this.#sentBytes += this.wireShare * sizes.bytesOut;
      const asyncMs = this.now + STEP_MS - job.since;
      this.#work.push({
        step: 'compress',
        implementation: job.use,
        finished: 1,
        ...sizes,
        syncMs: 0,
        asyncMs,
      });
    }
    for (const task of tasks) task.jobs = task.jobs.filter(({ leftMs }) => leftMs > 0);
  }

  #review() {
    const { now, limits } = this;
    const [others, mbps] = [this.#othersMs / REVIEW_MS, this.mbps * this.linkError];
    const candidates = Object.entries(this.codecs).map(([name, { penaltyMs = 0 }]) => ({
      name,
      penaltyMs,
      irreversible: false,
      stateBytes: 0,
    }));
    const tasks = this.tasks.map(({ id, use, arrived, queued, emittedBytes }) => ({
      ...{ id, step: 'compress', implementation: use, candidates, arrived },
      ...{ feed: { ...this.feed }, queued, emittedBytes, outsideShare: 1 },
      outputs: [{ share: 1, links: ['the uplink', 'the link'] }],
    }));
    const links = [{ name: 'the link', mbps, backlogBytes: this.linkBytes, sentBytes: this.#sentBytes }];
    const resources = {
      cpu: {
        limit: this.cores,
        own: this.#usedMs / REVIEW_MS,
        others,
        mainThread: this.mainThread,
        mainThreadRunning: 0,
      },
      memory: { limit: GIB, own: GIB / 10, others: 0 },
    };
    this.#usedMs = this.#othersMs = 0;
    for (const made of this.reasoner.review({
      now,
      resources,
      limits,
      links,
      tasks,
      work: this.#work.splice(0),
    })) {
      this.tasks.find(({ id }) => id === made.task).use = made.to;
      this.switches.push({ ...made, at: now });
    }
  }
}

import { rmSync } from 'node:fs';
import type { BrokerSettings } from '../../api/context.js';
import { loopWarnings } from '../../api/loops.js';
import { isBench } from '../../api/simulated.js';
import { Coordinator } from '../../coordinator/coordinator.js';
import type { Lease } from '../../coordinator/lease.js';
import { guardedBus } from '../../coordinator/lease-guards.js';
import { LivePlacer } from '../../coordinator/placement/live-placer.js';
import type { PlacerHost } from '../../coordinator/placement/placer.js';
import type { Problem } from '../../planner/problem.js';
import { type Cancel, systemClock } from '../../platform/clock.js';
import type { Logger } from '../../platform/logger.js';
import { randomName, systemRandom } from '../../platform/random.js';
import { wrapKey } from '../../protocol/secrets.js';
import type { Status } from '../../protocol/status.js';
import { sealKeyIn } from '../../stores/keys.js';
import { redactUrl } from '../../transport/mqtt/faults.js';
import type { ServerConfig } from '../config.js';
import type { History } from '../history/history.js';
import { pathIn } from '../job-folder.js';
import type { LocalNodes } from '../nodes/local-nodes.js';
import type { Print } from '../nodes/node-process.js';
import { simulate, simulateInChild } from '../user-code/simulator.js';
import { ConfigWatcher, type Rescale } from './config-watcher.js';
import { sourcesKeptBy } from './kept-sources.js';
import { type RivalCheck, startRivalCheck } from './rival-runs.js';
import { sharedPlanner } from './shared-planner.js';
import type { JobVersion } from './version.js';

/** How long a stopping execution goes on reading its logs. The next execution reads what is left. */
const DRAIN_MS = 5_000;

export interface ExecutionOptions {
  server: ServerConfig;
  broker: BrokerSettings;
  nodes: LocalNodes;
  log: Logger;
  /** Takes what the topology's code prints under `serve`. */
  print: Print;
  history: History;
  isRedeployment: boolean;
  /** The server's, if it may have a standby. */
  lease?: Lease;
}

export interface ExecutionStop {
  drain: boolean;
  /** Takes the topology off the remote nodes. By default, as the version's config says. */
  withdraw?: boolean;
  /** With `withdraw`: those nodes also delete the topology's data. */
  deleteData?: boolean;
  /** The version that executes next. Without one, the job leaves the local nodes. */
  successor?: JobVersion;
}

export interface FinalReport {
  /** The last status. Its `ready` dates from just before the stop. */
  status: Status;
  /** Present with `captureProblem`, once there is a plan. */
  problem: Problem | undefined;
}

/** One version of a job from start to stop: its coordinator and its simulated sensors. */
export class Execution {
  readonly coordinator: Coordinator;
  private readonly runId = randomName(systemRandom);
  private readonly stopping = new AbortController();
  private rivalCheck: RivalCheck | undefined;
  private stopRecording: Cancel | undefined;
  private placer: LivePlacer | undefined;

  constructor(
    readonly version: JobVersion,
    private readonly options: ExecutionOptions,
  ) {
    const { topology, bundle, config, folder, cluster, checkpoints } = version;
    const { broker, nodes, log, lease } = options;
    const { clusterKey } = nodes;
    const { topicOverride, selection, simulate: simulated = false } = config;
    const { runId } = this;
    const wrappedSealKey = wrapKey(clusterKey, sealKeyIn(folder.dataDir, { create: true }));
    for (const warning of loopWarnings(topology, { brokerUrls: broker.urls, simulated }))
      log('warn', warning);

    const openBus = nodes.busFor((message) => coordinator.fault(message));
    const coordinator: Coordinator = (this.coordinator = new Coordinator({
      topology,
      name: folder.name,
      job: {
        bundle,
        simulated,
        topicOverride,
        selection,
        wrappedSealKey,
        hasEmbeddedBroker: broker.embedded,
      },
      cluster: { ...cluster, localPrefix: nodes.addressPrefix },
      address: cluster.open ? `run/${folder.name}` : `run/${folder.name}/${runId}`,
      clusterKey,
      blobs: checkpoints,
      fresh: !!config.fresh,
      savepoints: config.savepoints,
      leftovers: { discard: config.discard ?? [], onlyWarn: !!config.watch || simulated },
      brokerUrl: broker.urls.map(redactUrl).join(','),
      clock: systemClock,
      random: systemRandom,
      log,
      lease,
      openBus: lease ? guardedBus(openBus, lease, systemClock) : openBus,
      createPlacer: (host) => (this.placer = createPlacer(version, host)),
      onEvent: (event) => options.history.addEvent(event),
    }));
  }

  /** Resolves when the topology is ready. */
  async start(): Promise<void> {
    const { coordinator, runId, version } = this;
    coordinator.pins = version.pins;
    const { nodes, log, print } = this.options;
    const { signal } = this.stopping;
    const { passed } = (this.rivalCheck = startRivalCheck(version, { ...this.options, coordinator, runId }));
    if (version.config.fresh) {
      // A run that is refused because of a rival must keep its logs.
      await passed;
      await nodes.release(version.folder.name);
      if (signal.aborted) return;
      for (const name of ['logs', 'tables'])
        rmSync(pathIn(version.folder, name), { recursive: true, force: true });
    }
    const opened = passed.then(() => (signal.aborted ? undefined : coordinator.open()));
    await Promise.all([nodes.attach({ version, coordinator, log, print }), opened]);
    // A node that was already running may have announced itself before the coordinator was listening.
    await nodes.update(version.folder.name);
    if (!signal.aborted) this.stopRecording = this.options.history.record(() => coordinator.sample());
    await coordinator.whenReady();
    if (version.config.simulate && !isBench(version.folder.name))
      this.simulate().catch((error: Error) => coordinator.fault(`the simulator failed: ${error.message}`));
  }

  /** Applies edits to the cluster and placement files until the execution stops. Call it after `start`. */
  watchConfig(rescale: Rescale): void {
    const { version, coordinator, placer, options, stopping } = this;
    new ConfigWatcher(version, coordinator, placer!, options.nodes, stopping.signal).start(rescale);
  }

  async stop({
    drain,
    successor,
    deleteData,
    withdraw = this.version.config.withdraw,
  }: ExecutionStop): Promise<FinalReport> {
    const { coordinator, version } = this;
    const { nodes } = this.options;
    const { name } = version.folder;
    const { captureProblem } = version.config;
    const specs = coordinator.membership.all.map(({ spec }) => spec);
    const keepSources = successor ? sourcesKeptBy(successor, version, specs) : [];
    const { ready } = coordinator.status();
    const problem = captureProblem ? this.placer?.problem() : undefined;
    this.stopping.abort();
    await coordinator
      .stop(drain ? DRAIN_MS : 0, { withdraw: drain && withdraw, deleteData, keepSources })
      .finally(this.stopRecording);
    const status = { ...coordinator.status(), ready };
    await Promise.all([
      successor ? nodes.detach(name, keepSources) : nodes.release(name),
      this.rivalCheck?.close(),
    ]);
    return { status, problem };
  }

  private simulate(): Promise<void> {
    const { bundle, config } = this.version;
    const { server, broker, nodes } = this.options;
    const options = {
      broker,
      rate: config.simulatedRate,
      log: nodes.clientLog,
      signal: this.stopping.signal,
    };
    return server.mode === 'serve'
      ? simulateInChild(bundle, { ...options, print: this.options.print })
      : simulate(bundle, options);
  }
}

function createPlacer({ config, cluster: { links }, pins }: JobVersion, host: PlacerHost): LivePlacer {
  const { algorithm, replan, simulatedRate } = config;
  const solver = sharedPlanner(algorithm);
  return new LivePlacer(host, { solver, algorithm, replan, pins, links, expectedRate: simulatedRate });
}

import { rmSync } from 'node:fs';
import type { BrokerSettings } from '../../api/context.js';
import { loopWarnings } from '../../api/loops.js';
import { prefixFor } from '../../api/simulated.js';
import { Coordinator } from '../../coordinator/coordinator.js';
import { LivePlacer } from '../../coordinator/placement/live-placer.js';
import type { PlacerHost } from '../../coordinator/placement/placer.js';
import { LIVE_AGGREGATE } from '../../coordinator/placement/strategy.js';
import { PlannerThread } from '../../planner-service/thread.js';
import type { Problem } from '../../planner/problem.js';
import { systemClock } from '../../platform/clock.js';
import type { Logger } from '../../platform/logger.js';
import { randomName, systemRandom } from '../../platform/random.js';
import { Throttle } from '../../platform/throttle.js';
import { wrapKey } from '../../protocol/secrets.js';
import type { Status } from '../../protocol/status.js';
import { sealKeyIn } from '../../stores/keys.js';
import { inProcessBus } from '../../transport/in-process-bus.js';
import { redactUrl } from '../../transport/mqtt/faults.js';
import { MqttPublisher } from '../../transport/mqtt/publisher.js';
import { randomClientId } from '../../transport/mqtt/settings.js';
import { busOn } from '../bus.js';
import type { ServerConfig } from '../config.js';
import { pathIn } from '../job-folder.js';
import { LocalNodes } from '../nodes/local-nodes.js';
import { PacedPublisher } from '../paced-publisher.js';
import { ConfigWatcher, type Rescale } from './config-watcher.js';
import { type RivalCheck, startRivalCheck } from './rival-runs.js';
import type { JobVersion } from './version.js';

/** How long a stopping execution goes on reading its logs. The next execution reads what is left. */
const DRAIN_MS = 5_000;
/** Short, because a region may be waiting for the plan. Most problems are solved in a few ms. */
const PLANNING_LIMIT_MS = 200;
const REPEATED_MESSAGE_MS = 5_000;

export interface ExecutionOptions {
  server: ServerConfig;
  broker: BrokerSettings;
  log: Logger;
  isRedeployment: boolean;
}

export interface FinalReport {
  /** The last status. Its `ready` dates from just before the stop. */
  status: Status;
  /** Present with `captureProblem`, once there is a plan. */
  problem: Problem | undefined;
}

/** One version of a job from start to stop: its coordinator, its local nodes and its simulated sensors. */
export class Execution {
  readonly coordinator: Coordinator;
  private readonly nodes: LocalNodes;
  private readonly runId = randomName(systemRandom);
  /** Drops repeats, since every client of the broker reports the same outage. */
  private readonly clientLog: Logger;
  private readonly stopping = new AbortController();
  private rivalCheck: RivalCheck | undefined;
  private placer: LivePlacer | undefined;

  constructor(
    readonly version: JobVersion,
    private readonly options: ExecutionOptions,
  ) {
    const { topology, bundle, config, folder, cluster, clusterKey, checkpoints } = version;
    const { server, broker, log } = options;
    const { topicOverride, selection, simulate: simulated = false } = config;
    const { runId } = this;
    const wrappedSealKey = wrapKey(clusterKey, sealKeyIn(folder.dataDir, { create: true }));
    for (const warning of loopWarnings(topology, { brokerUrls: broker.urls, simulated }))
      log('warn', warning);

    const repeats = new Throttle(systemClock, 1, REPEATED_MESSAGE_MS);
    this.clientLog = (level, message) => void (repeats.admits(message) && log(level, message));
    const sharedBus = config.nodeCount === 1 ? inProcessBus(systemClock) : undefined;
    const coordinator: Coordinator = (this.coordinator = new Coordinator({
      topology,
      name: folder.name,
      job: { bundle, simulated, topicOverride, selection, wrappedSealKey },
      cluster,
      address: cluster.open ? `run/${folder.name}` : `run/${folder.name}/${runId}`,
      clusterKey,
      blobs: checkpoints,
      fresh: !!config.fresh,
      leftovers: { discard: config.discard ?? [], onlyWarn: !!config.watch || simulated },
      brokerUrl: broker.urls.map(redactUrl).join(','),
      clock: systemClock,
      random: systemRandom,
      log,
      openBus: sharedBus ?? busOn(broker, this.clientLog, (message) => coordinator.fault(message)),
      createPlacer: (host) => (this.placer = createPlacer(version, host)),
    }));
    this.nodes = new LocalNodes(version, {
      server,
      broker,
      coordinator,
      runId,
      sharedBus,
      log: this.clientLog,
    });
  }

  /** Resolves when the topology is ready. */
  async start(): Promise<void> {
    const { coordinator, runId, version } = this;
    coordinator.pins = version.pins;
    const { signal } = this.stopping;
    const { passed } = (this.rivalCheck = startRivalCheck(version, { ...this.options, coordinator, runId }));
    if (version.config.fresh) {
      // A run that is refused because of a rival must keep its logs.
      await passed;
      if (signal.aborted) return;
      for (const name of ['logs', 'tables'])
        rmSync(pathIn(version.folder, name), { recursive: true, force: true });
    }
    const opened = passed.then(() => (signal.aborted ? undefined : coordinator.open()));
    await Promise.all([this.nodes.start(), opened]);
    await coordinator.whenReady();
    if (version.config.simulate)
      this.simulate().catch((error: Error) => coordinator.fault(`the simulator failed: ${error.message}`));
  }

  /** Applies edits to the cluster and placement files until the execution stops. Call it after `start`. */
  watchConfig(rescale: Rescale): void {
    const { version, coordinator, placer, nodes, stopping } = this;
    new ConfigWatcher(version, coordinator, placer!, nodes, stopping.signal).start(rescale);
  }

  async stop({ drain }: { drain: boolean }): Promise<FinalReport> {
    const { coordinator } = this;
    const { captureProblem, withdraw } = this.version.config;
    const { ready } = coordinator.status();
    const problem = captureProblem ? this.placer?.problem() : undefined;
    this.stopping.abort();
    await coordinator.stop(drain ? DRAIN_MS : 0, { withdraw: drain && withdraw });
    const status = { ...coordinator.status(), ready };
    await Promise.all([this.nodes.stop(), this.rivalCheck?.close()]);
    return { status, problem };
  }

  private async simulate(): Promise<void> {
    const { clientLog: log, coordinator } = this;
    const { loaded, config } = this.version;
    const { broker } = this.options;
    const onFatal = (message: string): void => coordinator.fault(message);
    const publisher = new MqttPublisher(broker, { clientId: randomClientId(broker), log, onFatal });
    await new PacedPublisher(publisher, log, this.stopping.signal)
      .simulate(loaded!.simulate!, config.simulatedRate, (topic) => prefixFor(true) + topic)
      .finally(() => publisher.close());
  }
}

function createPlacer({ config, cluster: { links }, pins }: JobVersion, host: PlacerHost): LivePlacer {
  const { algorithm, replan, simulatedRate } = config;
  const solver = new PlannerThread({
    aggregate: LIVE_AGGREGATE,
    algorithm: algorithm === 'round-robin' ? undefined : algorithm,
    timeLimitMs: PLANNING_LIMIT_MS,
  });
  return new LivePlacer(host, { solver, algorithm, replan, pins, links, expectedRate: simulatedRate });
}

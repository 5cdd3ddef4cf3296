import { rmSync } from 'node:fs';
import { join } from 'node:path';
import { Coordinator } from '../../coordinator/coordinator.js';
import type { LivePlacer } from '../../coordinator/placement/live-placer.js';
import type { Problem } from '../../planner/problem.js';
import { systemClock } from '../../platform/clock.js';
import type { Logger } from '../../platform/logger.js';
import { randomName, systemRandom } from '../../platform/random.js';
import { wrapKey } from '../../protocol/secrets.js';
import type { Status } from '../../protocol/status.js';
import { sealKeyIn } from '../../stores/keys.js';
import { loopWarnings } from '../../api/loops.js';
import { prefixFor } from '../../api/simulated.js';
import type { OpenBus } from '../../transport/bus.js';
import { inProcessBus } from '../../transport/in-process-bus.js';
import { shown } from '../../transport/mqtt/faults.js';
import { MqttPublisher } from '../../transport/mqtt/publisher.js';
import { randomClientId } from '../../transport/mqtt/settings.js';
import { busOn } from '../bus.js';
import type { BrokerSettings } from '../../api/context.js';
import { LocalNodes, withoutEchoes } from './local-nodes.js';
import { watchRivals, type RivalWatch } from './rivals.js';
import type { Setting } from './setting.js';
import { placerFor, Steering } from './steering.js';

/** How long a run that is stopping goes on reading its logs. What is left is read by the next one. */
const DRAIN_MS = 5_000;

export interface Findings {
  /** It is `ready` if the run was when it was told to stop. */
  status: Status;
  /** With `--save-problem`. */
  problem: Problem | undefined;
}

/** One version of a topology, running: its coordinator, its local nodes and its simulated sensors. */
export class Run {
  readonly coordinator: Coordinator;
  private readonly runId = randomName(systemRandom);
  private readonly sharedBus: OpenBus | undefined;
  /** For the many clients of the broker. */
  private readonly clientLog: Logger;
  private readonly stopping = new AbortController();
  private nodes: LocalNodes | undefined;
  private rivals: RivalWatch | undefined;
  private placer: LivePlacer | undefined;

  constructor(
    readonly setting: Setting,
    private readonly broker: BrokerSettings,
    log: Logger,
    private readonly isRedeployment = false,
  ) {
    const { topology, bundle, flags, name, cluster, clusterKey, dataDir, checkpoints } = setting;
    const wrappedSealKey = wrapKey(clusterKey, sealKeyIn(dataDir, { create: true }));
    const wiring = {
      brokerUrls: broker.urls,
      topicOverride: flags.topic,
      simulated: flags.simulate,
    };
    for (const warning of loopWarnings(topology, wiring)) log('warn', warning);
    this.clientLog = withoutEchoes(log);
    this.sharedBus = flags.nodes === 1 ? inProcessBus(systemClock) : undefined;
    this.coordinator = new Coordinator({
      topology,
      name,
      job: {
        bundle,
        simulated: !!flags.simulate,
        topicOverride: flags.topic,
        selection: flags.selection,
        wrappedSealKey,
      },
      cluster,
      address: cluster.open ? `run/${name}` : `run/${name}/${this.runId}`,
      clusterKey,
      blobs: checkpoints,
      fresh: !!flags.fresh,
      leftovers: { discard: flags.discard ?? [], onlyWarn: !!(flags.watch ?? flags.simulate) },
      brokerUrl: broker.urls.map(shown).join(','),
      clock: systemClock,
      random: systemRandom,
      log,
      openBus: this.sharedBus ?? busOn(broker, this.clientLog, (message) => this.coordinator.fault(message)),
      createPlacer: (host) => (this.placer = placerFor(setting, host)),
    });
  }

  /** Resolves when the topology is ready. */
  async start(): Promise<void> {
    const { coordinator, runId, broker, sharedBus, clientLog: log } = this;
    const { layout, dataDir, name, clusterKey, flags } = this.setting;
    const rivals = (this.rivals = watchRivals(this.setting, broker, {
      runId,
      inputs: coordinator.status().inputs,
      isRedeployment: this.isRedeployment,
      onLateRefusal: (message) => coordinator.fault(message),
      warn: (message) => coordinator.timeline.add({ kind: 'warning', message }),
    }));
    if (flags.fresh) {
      // A run that is refused keeps its logs.
      await rivals.cleared;
      if (this.stopping.signal.aborted) return;
      for (const folder of ['logs', 'tables'])
        rmSync(join(dataDir, name, folder), { recursive: true, force: true });
    }
    const keepStdout = !!flags.json;
    const options = { coordinator, runId, dataDir, clusterKey, broker, sharedBus, keepStdout, log };
    const nodes = (this.nodes = new LocalNodes(
      {
        ...options,
        watchdog: { hangFile: join(dataDir, name, 'hung'), logFormat: flags.logFormat },
        checkpoints: [{ dataDir, name }, flags.checkpoints],
      },
      layout.links,
    ));
    const opened = rivals.cleared.then(() => (this.stopping.signal.aborted ? undefined : coordinator.open()));
    await Promise.all([nodes.start(), opened]);
    await coordinator.whenReady();
    new Steering(this.setting, coordinator, this.placer!, nodes, this.stopping.signal).follow();
    if (flags.simulate)
      this.simulate().catch((error: Error) => coordinator.fault(`the simulator failed: ${error.message}`));
  }

  async stop({ drain }: { drain: boolean }): Promise<Findings> {
    const { coordinator } = this;
    const { ready } = coordinator.status();
    const problem = this.setting.flags.saveProblem === undefined ? undefined : this.placer?.problem();
    this.stopping.abort();
    await coordinator.stop(drain ? DRAIN_MS : 0, { withdraw: drain && this.setting.flags.withdraw });
    const status = { ...coordinator.status(), ready };
    await Promise.all([this.nodes?.stop(), this.rivals?.close()]);
    return { status, problem };
  }

  private async simulate(): Promise<void> {
    const { clientLog: log, coordinator, setting } = this;
    const { publishSimulated } = await import('../../tools/feed/simulated.js');
    const onFatal = (message: string): void => coordinator.fault(message);
    const publisher = new MqttPublisher(this.broker, {
      clientId: randomClientId(this.broker),
      log,
      onFatal,
    });
    const options = { prefix: prefixFor(true), rate: setting.flags.rate, signal: this.stopping.signal, log };
    await publishSimulated(setting.topology.simulate!, publisher, options).finally(() => publisher.close());
  }
}

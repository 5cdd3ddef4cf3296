import { z } from 'zod';
import type { BrokerSettings } from '../api/context.js';
import { LIVE_ALGORITHMS } from '../coordinator/placement/strategy.js';
import type { SavepointRequest } from '../coordinator/scheduling/savepoint-manager.js';
import { filterProblem } from '../formats/topics.js';
import type { Credentials } from '../platform/listening.js';
import type { ClusterConfig } from './cluster-file.js';

export interface ListenConfig {
  host: string;
  /** Without a port, the default is used, or a free port if the default is taken. */
  port?: number;
  credentials?: Credentials;
}

/** The settings that all the jobs of a server share. */
export interface SharedConfig extends ClusterConfig {
  dataDir: string;
  /** The key that remote nodes share. Without it, only local nodes can join. */
  clusterKey?: Uint8Array;
  /** A folder or bucket for checkpoints, in place of each job's own folder. */
  checkpointsUrl?: string;
}

/** The settings of the process and its shared services. */
export interface ServerConfig extends SharedConfig {
  mode: 'run' | 'serve';
  broker: { outside: BrokerSettings } | { embedded: ListenConfig };
  dashboard: ListenConfig;
  logFormat: 'text' | 'json';
}

/** The settings that are stored with each version of a job. The field names must not change. */
export const settingsSchema = z.object({
  simulate: z.boolean().optional(),
  simulatedRate: z.number().positive().optional(),
  topicOverride: z
    .string()
    .refine((filter) => !filterProblem(filter), 'give an MQTT filter')
    .optional(),
  selection: z.enum(['mmkp', 'fastest']),
  algorithm: z.enum(LIVE_ALGORITHMS),
  replan: z.boolean(),
  placementFile: z.string().optional(),
});

export type JobSettings = z.output<typeof settingsSchema>;

export function settingsOf(config: JobConfig): JobSettings {
  const names = Object.keys(settingsSchema.shape) as (keyof JobSettings)[];
  const given = names.filter((name) => config[name] !== undefined);
  return Object.fromEntries(given.map((name) => [name, config[name]])) as JobSettings;
}

/** How one topology is run. */
export interface JobConfig extends SharedConfig, JobSettings {
  /** Deletes the job's logs and checkpoints before the first version starts. */
  fresh?: boolean;
  /** Steps whose leftover logs and state are deleted before the first version starts. */
  discard?: string[];
  /** The savepoints that the execution takes, starts on, or returns to if it can. */
  savepoints?: SavepointRequest;
  /** Deploys the topology again whenever its source files change. */
  watch?: boolean;
  /** Takes the topology off the remote nodes when the job stops. */
  withdraw?: boolean;
  /** Adds the measured placement problem to the job's result. */
  captureProblem?: boolean;
}

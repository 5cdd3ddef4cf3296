// Turns the flags of `run`, and the environment, into the server's config.
import { UsageError } from '../../platform/errors.js';
import type { Credentials } from '../../platform/listening.js';
import type { JobConfig, ServerConfig } from '../../server/config.js';
import { brokerFrom, credentialsFrom } from '../broker-flags.js';
import { clusterConfigFrom } from '../cluster-flags.js';
import { clusterKeyFrom } from '../key-flags.js';
import type { RunFlags } from './flags.js';

export function jobConfigFrom(flags: RunFlags, env: NodeJS.ProcessEnv): JobConfig {
  if (flags.rate !== undefined && !flags.simulate) throw new UsageError('--rate needs --simulate');
  return {
    ...clusterConfigFrom(flags),
    clusterKey: flags.cluster === undefined ? undefined : clusterKeyFrom(flags, env),
    dataDir: flags.dataDir,
    checkpointsUrl: flags.checkpoints,
    simulate: flags.simulate,
    simulatedRate: flags.rate,
    topicOverride: flags.topic,
    fresh: flags.fresh,
    discard: flags.discard,
    watch: flags.watch,
    withdraw: flags.withdraw,
    durationMs: flags.duration === undefined ? undefined : 1_000 * flags.duration,
    selection: flags.selection,
    algorithm: flags.algorithm,
    replan: flags.replan,
    placementFile: flags.placement,
    captureProblem: flags.saveProblem !== undefined,
  };
}

export function serverConfigFrom(flags: RunFlags, env: NodeJS.ProcessEnv): ServerConfig {
  const outside = brokerFrom(flags, env);
  return {
    broker: outside
      ? { outside }
      : { embedded: { host: flags.host, port: flags.port, credentials: credentialsFrom(flags, env) } },
    dashboard: { host: flags.httpHost, port: flags.http, credentials: dashboardLogin(env) },
    logFormat: flags.logFormat,
    // With `--json`, standard output holds nothing but the status.
    nodeOutput: flags.json ? 'stderr' : 'stdout',
  };
}

function dashboardLogin(env: NodeJS.ProcessEnv): Credentials | undefined {
  const { FRESHET_HTTP_USERNAME: username, FRESHET_HTTP_PASSWORD: password } = env;
  if (username && password) return { username, password };
  if (username || password) throw new UsageError('set both FRESHET_HTTP_USERNAME and FRESHET_HTTP_PASSWORD');
  return undefined;
}

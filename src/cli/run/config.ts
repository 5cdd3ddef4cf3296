// Turns the flags of `run`, `serve` and `deploy`, and the environment, into the server's config.
import { resolve } from 'node:path';
import { UsageError } from '../../platform/errors.js';
import type { Credentials } from '../../platform/listening.js';
import type { JobConfig, JobSettings, ServerConfig, SharedConfig } from '../../server/config.js';
import { brokerFrom, credentialsFrom } from '../broker-flags.js';
import { clusterConfigFrom } from '../cluster-flags.js';
import { clusterKeyFrom } from '../key-flags.js';
import type { RunFlags, ServerFlags, TopologyFlags } from './flags.js';

export function settingsFrom(flags: TopologyFlags): JobSettings {
  if (flags.rate !== undefined && !flags.simulate) throw new UsageError('--rate needs --simulate');
  return {
    simulate: flags.simulate,
    simulatedRate: flags.rate,
    topicOverride: flags.topic,
    selection: flags.selection,
    algorithm: flags.algorithm,
    replan: flags.replan,
    // A server may later start this version from another directory.
    placementFile: flags.placement && resolve(flags.placement),
  };
}

function sharedConfigFrom(flags: ServerFlags, env: NodeJS.ProcessEnv): SharedConfig {
  return {
    ...clusterConfigFrom(flags),
    clusterKey: flags.cluster === undefined ? undefined : clusterKeyFrom(flags, env),
    dataDir: resolve(flags.dataDir),
    checkpointsUrl: flags.checkpoints,
  };
}

export function jobConfigFrom(flags: RunFlags, env: NodeJS.ProcessEnv): JobConfig {
  const { fresh, discard, watch, withdraw, saveProblem } = flags;
  const own = { fresh, discard, watch, withdraw, captureProblem: saveProblem !== undefined };
  return { ...settingsFrom(flags), ...sharedConfigFrom(flags, env), ...own };
}

export function serverConfigFrom(
  flags: ServerFlags,
  env: NodeJS.ProcessEnv,
  mode: ServerConfig['mode'],
): ServerConfig {
  const outside = brokerFrom(flags, env);
  return {
    ...sharedConfigFrom(flags, env),
    mode,
    broker: outside
      ? { outside }
      : { embedded: { host: flags.host, port: flags.port, credentials: credentialsFrom(flags, env) } },
    dashboard: { host: flags.httpHost, port: flags.http, credentials: dashboardLogin(env) },
    logFormat: flags.logFormat,
  };
}

function dashboardLogin(env: NodeJS.ProcessEnv): Credentials | undefined {
  const { FRESHET_HTTP_USERNAME: username, FRESHET_HTTP_PASSWORD: password } = env;
  if (username && password) return { username, password };
  if (username || password) throw new UsageError('set both FRESHET_HTTP_USERNAME and FRESHET_HTTP_PASSWORD');
  return undefined;
}

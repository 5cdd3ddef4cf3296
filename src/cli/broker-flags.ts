import { Option, type Command } from 'commander';
import { UsageError } from '../platform/errors.js';
import type { BrokerSettings } from '../api/context.js';
import { type BrokerDescription, readBrokerSettings, readPassword } from '../transport/mqtt/settings.js';

export interface BrokerFlags {
  broker?: string;
  ca?: string;
  cert?: string;
  certKey?: string;
  mqttVersion?: '3.1.1' | '5';
  clientId?: string;
  username?: string;
  passwordFile?: string;
}

export function addBrokerFlags(command: Command): Command {
  return command
    .option('--broker <url>', 'an mqtt, mqtts, ws or wss URL; several, with commas, are tried in turn')
    .option('--username <name>', "the broker's user name (or FRESHET_BROKER_USERNAME)")
    .option('--password-file <file>', "a file with the broker's password (or FRESHET_BROKER_PASSWORD)")
    .option('--ca <file>', "the certificate of the CA that signed the broker's")
    .option('--cert <file>', 'a client certificate')
    .option('--cert-key <file>', "the client certificate's key")
    .option('--client-id <id>', 'the MQTT client id; run and node add a suffix for each connection')
    .addOption(
      new Option('--mqtt-version <version>', 'default: 5, or 3.1.1 if the broker refuses it').choices([
        '3.1.1',
        '5',
      ]),
    );
}

/** The broker that the flags name, or `undefined` without `--broker`. */
export function brokerFrom(flags: BrokerFlags, env: NodeJS.ProcessEnv): BrokerSettings | undefined {
  if (flags.broker !== undefined)
    return readBrokerSettings({ ...describeBroker(flags, env), url: flags.broker });
  if (flags.clientId !== undefined) throw new UsageError('--client-id needs --broker');
  if (!flags.ca && !flags.cert && !flags.certKey && flags.mqttVersion !== '5') return undefined;
  throw new UsageError('certificates and MQTT 5 need --broker: the embedded broker has neither');
}

export function describeBroker(flags: BrokerFlags, env: NodeJS.ProcessEnv): Partial<BrokerDescription> {
  return {
    url: flags.broker,
    username: usernameFrom(flags, env),
    password: env.FRESHET_BROKER_PASSWORD || undefined,
    passwordFile: flags.passwordFile,
    caFile: flags.ca,
    certFile: flags.cert,
    keyFile: flags.certKey,
    clientId: flags.clientId,
    protocolVersion: flags.mqttVersion && (flags.mqttVersion === '5' ? 5 : 4),
  };
}

/** The login that the embedded broker is to ask for, if one was given. */
export function credentialsFrom(
  flags: BrokerFlags,
  env: NodeJS.ProcessEnv,
): { username: string; password: string } | undefined {
  const username = usernameFrom(flags, env);
  const password = readPassword(flags.passwordFile) ?? env.FRESHET_BROKER_PASSWORD;
  if (username && password) return { username, password };
  if (username || password) throw new UsageError('a login to the broker needs a user name and a password');
  return undefined;
}

function usernameFrom(flags: BrokerFlags, env: NodeJS.ProcessEnv): string | undefined {
  return flags.username ?? (env.FRESHET_BROKER_USERNAME || undefined);
}

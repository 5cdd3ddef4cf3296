// Shared by the servers of a run: listening on a port, and checking credentials.
import { createHash, timingSafeEqual } from 'node:crypto';
import { once } from 'node:events';
import { isIPv4, isIPv6, type AddressInfo, type Server } from 'node:net';
import { codeOf, FreshetError, messageOf } from './errors.js';
import type { Logger } from './logger.js';

export interface Credentials {
  username: string;
  password: string;
}

export interface ListenOptions {
  host: string;
  /** 0 is any free port. */
  port: number;
  /** The user chose the port, so it is an error if the port is taken. Otherwise a free port is used. */
  portWasAsked: boolean;
  log: Logger;
}

/** Resolves to the port in use. `name` and `advice` (what to do if the port is taken) appear in messages. */
export async function listen(
  server: Server,
  { host, port, portWasAsked, log }: ListenOptions,
  { name, advice }: { name: string; advice: string },
): Promise<number> {
  const listenOn = async (wanted: number): Promise<number> => {
    await once(server.listen(wanted, host), 'listening');
    return (server.address() as AddressInfo).port;
  };
  try {
    return await listenOn(port);
  } catch (error) {
    if (codeOf(error) !== 'EADDRINUSE') {
      throw new FreshetError(`${name} cannot listen on ${host}:${port}: ${messageOf(error)}`);
    }
    if (portWasAsked) throw new FreshetError(`port ${port} is taken, so ${name} cannot start; ${advice}`);
    const free = await listenOn(0);
    log('warn', `port ${port} is taken, so ${name} is on ${free}; ${advice}`);
    return free;
  }
}

export function isLoopback(host: string): boolean {
  return host === 'localhost' || host === '::1' || (isIPv4(host) && host.startsWith('127.'));
}

/** The host by which a process on this machine reaches a server that listens on `host`. */
export function hostInUrl(host: string): string {
  if (host === '0.0.0.0' || host === '::') return '127.0.0.1';
  return isIPv6(host) ? `[${host}]` : host;
}

/** Compares in constant time, so that timing reveals nothing about the secret. */
export function matchesSecret(given: Uint8Array, secret: string): boolean {
  const digest = (value: Uint8Array | string): Buffer => createHash('sha256').update(value).digest();
  return timingSafeEqual(digest(given), digest(secret));
}

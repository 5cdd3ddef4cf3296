// How long a tuple waits for a main thread, a call or a link that others use too.
import { type Delay, fixedDelay } from './delay.js';

/** Squared coefficients of variation: 0 for a steady pace, 1 for chance, and more for bursts. */
export interface Variability {
  arrivalVariability: number;
  serviceVariability: number;
}

export interface Station extends Variability {
  utilisation: number;
  /** The mean time for which a tuple occupies a server. */
  serviceMs: number;
  /** How many tuples are served at once. Default 1. */
  servers?: number;
}

/** A full station's queue has no steady length. It is given the wait at this utilisation, so that waits stay finite. */
export const FULL = 0.99;

/**
 * The wait before service, by the Allen–Cunneen formula for a G/G/c queue, with the correction of Krämer and
 * Langenbach-Belz (1976) for arrivals that are steadier than chance.
 */
export function queueingDelay(station: Station): Delay {
  const { serviceMs, servers = 1, arrivalVariability, serviceVariability } = station;
  const utilisation = Math.min(station.utilisation, FULL);
  const variability = arrivalVariability + serviceVariability;
  const chance = chanceOfWaiting(utilisation, servers);
  if (chance === 0 || variability === 0) return fixedDelay(0);
  const steadiness = Math.max(0, 1 - arrivalVariability) ** 2;
  const correction = Math.exp((-2 * (1 - utilisation) * steadiness) / (3 * utilisation * variability));
  const meanMs = (chance * (serviceMs / servers / (1 - utilisation)) * correction * variability) / 2;
  // A long wait is exponential. A short one is the rest of one service, whose second moment is Takács's.
  const rest = (2 * (1 + 2 * serviceVariability)) / (3 * (1 + serviceVariability));
  const shape = utilisation + (1 - utilisation) * rest;
  return { leastMs: 0, meanMs, variance: meanMs ** 2 * ((2 * shape) / chance - 1) };
}

/** The mean of `queueingDelay`. */
export const queueingMs = (station: Station): number => queueingDelay(station).meanMs;

/** How long work that comes at a random moment, and goes first, waits on average for the service in progress to end. */
export const residualMs = ({
  utilisation,
  serviceMs,
  serviceVariability,
}: Omit<Station, 'arrivalVariability'>): number =>
  (Math.min(1, utilisation) * serviceMs * (1 + serviceVariability)) / 2;

/**
 * The variability with which the answers to calls come back to a thread. Paced input leaves the thread idle between
 * turns, and the answer to a call that is short beside that gap finds it free.
 */
export function answerVariability(
  { utilisation, serviceMs, arrivalVariability }: Omit<Station, 'serviceVariability'>,
  call: Pick<Station, 'serviceMs' | 'serviceVariability'>,
): number {
  const idleMs = serviceMs * (1 / Math.min(utilisation, FULL) - 1);
  const overrun = Math.min(1, (call.serviceMs ** 2 * (1 + call.serviceVariability)) / idleMs ** 2 || 0);
  return arrivalVariability + Math.max(0, 1 - arrivalVariability) * overrun;
}

/** The variability of the gaps between the tuples that leave a station (Whitt, 1983). */
export function departureVariability(station: Station): number {
  const { servers = 1, arrivalVariability, serviceVariability } = station;
  const weight = Math.min(station.utilisation, 1) ** 2;
  return (1 - weight) * arrivalVariability + weight * (1 + (serviceVariability - 1) / Math.sqrt(servers));
}

/** Erlang's C formula, from the recurrence for his B formula. */
function chanceOfWaiting(utilisation: number, servers: number): number {
  if (utilisation === 0) return 0;
  const offered = utilisation * servers;
  let blocked = 1;
  for (let n = 1; n <= servers && blocked > 0; n++) blocked = (offered * blocked) / (n + offered * blocked);
  return blocked / (1 - utilisation * (1 - blocked));
}

// How much input one task can take.

/** What a task spends on one tuple. */
export interface Service {
  /** From the start of a call to its end, with any time spent waiting for an answer. */
  serviceMs: number;
  /** The part of `serviceMs` in which the node's main thread can do nothing else. */
  mainThreadMs: number;
  /** The limit on calls in flight, if there is one. */
  concurrency?: number;
}

/** The share of a main thread that `rate` tuples a second take. */
export const threadShare = (rate: number, { mainThreadMs }: Pick<Service, 'mainThreadMs'>): number =>
  (rate * mainThreadMs) / 1_000;

/** The share of the allowed calls that `rate` tuples a second keep in flight, by Little's law. */
export const callShare = (rate: number, { serviceMs, concurrency = Infinity }: Service): number =>
  (rate * serviceMs) / 1_000 / concurrency;

/** The share of its capacity that `rate` tuples a second ask of a task. Above 1, it falls behind. */
export const taskUtilisation = (rate: number, service: Service): number =>
  Math.max(threadShare(rate, service), callShare(rate, service));

/**
 * How long a finished call waits for slower ones that began before it, since results leave in order. It keeps its
 * place among the calls in flight meanwhile. The longest of n exponential times is about ln((n + ½) ÷ 1½) above their mean.
 */
export function reorderingMs(
  rate: number,
  { serviceMs, concurrency = 1 }: Service,
  variability: number,
): number {
  const spreadMs = serviceMs * Math.sqrt(Math.min(1, variability));
  const rivals = Math.min(concurrency, 1 + (rate * spreadMs) / 1_000);
  return spreadMs * Math.log((rivals + 0.5) / 1.5);
}

/** In tuples a second, for a task that has a main thread to itself. */
export const taskCapacity = (service: Service): number => 1 / taskUtilisation(1, service);

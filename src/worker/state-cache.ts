import { setFlagsFromString } from 'node:v8';
import { StateCache } from '../state/cache.js';

/**
 * The state cache for a whole process. Once it overflows, the heap's growth is limited: evicted rows are garbage that
 * only a full collection frees, and by default V8 lets the heap quadruple first.
 */
export const createStateCache = (): StateCache =>
  new StateCache({}, () => setFlagsFromString('--heap-growing-percent=30'));

import { z } from 'freshet';

/** The schema of an option that is a function. */
export const callback = <F>() => z.custom<F>((given) => typeof given === 'function', 'expected a function');

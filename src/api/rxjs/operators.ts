// What a topology gets for "rxjs/operators".
import * as rx from 'rxjs/operators';
import { partition as split } from './index.js';
import { merging, refused, wrapOperator } from './wrappers.js';

export * from './catalog.js';
export * as default from './operators.js';

export const merge = wrapOperator(rx.merge, merging);
export const partition: typeof rx.partition = (test, self) => (source) => split(source, test, self);

export const combineLatest = refused('combineLatest', rx.combineLatest, 'merge, then scan');
export const zip = refused('zip', rx.zip, 'pairwise, or merge and then scan');
export const concat = refused('concat', rx.concat, 'merge');
export const race = refused('race', rx.race, 'merge');
export const onErrorResumeNext = refused('onErrorResumeNext', rx.onErrorResumeNext, 'catchError');

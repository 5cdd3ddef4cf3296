// How the coordinator's messages write numbers.

export const figure = (value: number): string =>
  String(value >= 100 ? Math.round(value) : +value.toPrecision(2));
export const percent = (share: number): string => `${Math.round(100 * share)}%`;

export const smallTuple = (index: number) => ({ sensor: 'probe-7', time: 1.5e12 + index, value: index / 8 });

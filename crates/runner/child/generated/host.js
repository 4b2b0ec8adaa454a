export const write = Object.getPrototypeOf(process.stdout).write.bind(process.stdout);

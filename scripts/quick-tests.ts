// Which test files `npm test` runs. It has to stay within eight minutes, and `npm test slow` runs all the others.

export type Pace = "quick" | "slow";

/** By phase: its files, and those of them that are quick. */
export const TEST_FILES = {
  unit: { all: ["test/{unit,setup}/**/*.test.ts"], quick: /./ },
  sim: { all: ["test/sim/*.test.ts"], quick: /\/(?!histories)[^/]+$/ },
  agent: { all: ["test/agent/*.test.ts"], quick: /\/(exec|files|processes|sessions|store)\.test/ },
  e2e: {
    all: ["test/e2e/*.test.ts", "test/setup/*.e2e.ts"],
    quick: /\/(api|busy|client|e2b-inside|fleet|mcp|previews|review|scenarios|workspaces)\.test/,
  },
  package: { all: ["test/package/*.test.ts"], quick: undefined },
};

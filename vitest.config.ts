import { defineConfig } from "vitest/config";

export default defineConfig({
  test: {
    projects: [
      { test: { name: "unit", include: ["test/unit/**/*.test.ts", "test/setup/**/*.test.ts"] } },
      {
        test: {
          name: "e2e",
          include: ["test/e2e/*.test.ts", "test/setup/*.e2e.ts"],
          globalSetup: "test/e2e/global-setup.ts",
          testTimeout: 120_000,
          hookTimeout: 120_000,
          expect: { poll: { timeout: 30_000, interval: 100 } },
          maxWorkers: 3,
        },
      },
      { test: { name: "package", include: ["test/package/*.test.ts"], testTimeout: 600_000 } },
    ],
  },
});

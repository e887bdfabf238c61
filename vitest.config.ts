import { defineConfig } from "vitest/config";
import { TEST_FILES } from "./scripts/quick-tests.ts";

export default defineConfig({
  test: {
    projects: [
      { test: { name: "unit", include: TEST_FILES.unit.all } },
      {
        test: {
          name: "e2e",
          include: TEST_FILES.e2e.all,
          globalSetup: "test/e2e/global-setup.ts",
          testTimeout: 120_000,
          hookTimeout: 120_000,
          expect: { poll: { timeout: 30_000, interval: 100 } },
          maxWorkers: 3,
        },
      },
      { test: { name: "package", include: TEST_FILES.package.all, testTimeout: 600_000 } },
    ],
  },
});

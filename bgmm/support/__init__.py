"""Small tools that every part uses: arrays, threads, memory limits and phrases."""

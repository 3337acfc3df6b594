# Builds an integer rule with its self-test for a bare Cortex-M0, and runs it under QEMU.
#
#     make run

RULEC ?= rulec
# Not CC, which names the compiler for this machine.
TARGET_CC ?= arm-none-eabi-gcc
TARGET_CFLAGS = -std=c99 -mcpu=cortex-m0 -mthumb -Os -ffreestanding -Wall -Wextra -Wconversion -Werror

firmware.elf: main.c startup.c rule.c rule_test.c
	$(TARGET_CC) $(TARGET_CFLAGS) -nostdlib -T memory.ld $^ -lgcc -o $@

rule.c: rule.json
	$(RULEC) export $< -o rule --type int32 --self-test --size cortex-m0

rule_test.c: rule.c

rule.json:
	$(RULEC) fit ../wine.csv -o $@

.PHONY: run
run: firmware.elf
	qemu-system-arm -M microbit -nographic -semihosting -kernel $< && echo "The self-test passed."

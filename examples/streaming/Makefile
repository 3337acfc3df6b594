# Learns a rule from simulated recordings, and feeds it a new one on a bare Cortex-M0 under QEMU.
#
#     make run

RULEC ?= rulec
PYTHON ?= python3
TARGET_CC ?= arm-none-eabi-gcc
TARGET_CFLAGS = -std=c99 -mcpu=cortex-m0 -mthumb -Os -ffreestanding -Wall -Wextra -Wconversion -Werror

firmware.elf: main.c ../firmware/startup.c motor.c samples.inc
	$(TARGET_CC) $(TARGET_CFLAGS) -nostdlib -T ../firmware/memory.ld $(filter %.c,$^) -lgcc -o $@

motor.c: motor.json
	$(RULEC) export $< -o motor --type int32 --size cortex-m0

motor.json:
	$(PYTHON) ../simulate_motor.py recordings
	$(RULEC) fit recordings --window 256 --hop 128 -o $@

# A recording that the fit has not seen, as the rows of a C array.
samples.inc:
	$(PYTHON) ../simulate_motor.py later 1
	sed -e 1d -e 's/^[0-9]*,\(.*\)/{\1},/' later/worn/1.csv > $@

.PHONY: run
run: firmware.elf
	qemu-system-arm -M microbit -nographic -semihosting -kernel $< && echo "The worn bearing was found."

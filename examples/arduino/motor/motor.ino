// Names a motor's condition from an analogue accelerometer on A0 to A2. First, in this folder:
//
//     python3 ../../simulate_motor.py recordings
//     rulec fit recordings --window 256 --hop 128 --max-cycles 4000 --cpu avr -o motor.json
//     rulec export motor.json -o motor --header-only
#include "motor.h"

const unsigned long PERIOD_MICROS = 1000;
const int ZERO_G = 512, MILLI_G_PER_COUNT = 10;  // The sensor's own.

motor_state state;
unsigned long due;

int32_t milli_g(int pin)
{
    return (int32_t)(analogRead(pin) - ZERO_G) * MILLI_G_PER_COUNT;
}

void setup()
{
    Serial.begin(115200);
    motor_reset(&state);
    due = micros();
}

void loop()
{
    if ((long)(micros() - due) < 0) return;
    due += PERIOD_MICROS;
    int32_t sample[MOTOR_N_FEATURES];
    sample[MOTOR_FEATURE_X] = milli_g(A0);
    sample[MOTOR_FEATURE_Y] = milli_g(A1);
    sample[MOTOR_FEATURE_Z] = milli_g(A2);
    const int condition = motor_push(&state, sample);
    if (condition != MOTOR_NOT_READY) Serial.println(motor_label(condition));
}

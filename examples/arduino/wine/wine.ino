// Classifies wines whose 13 measurements arrive on the serial port. First, in this folder:
//
//     rulec fit ../../wine.csv -o wine.json
//     rulec export wine.json -o wine --type float --header-only
#include "wine.h"

void setup()
{
    Serial.begin(9600);
}

void loop()
{
    if (!Serial.available()) return;
    float x[WINE_N_FEATURES];
    for (int i = 0; i < WINE_N_FEATURES; i++) x[i] = Serial.parseFloat();
    Serial.readStringUntil('\n');
    Serial.println(wine_label(wine_predict(x)));
}
